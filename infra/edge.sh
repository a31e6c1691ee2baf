#!/usr/bin/env bash
# Usage: edge.sh PORTHOLE_BINARY
# Runs the compiled Worker under `wrangler dev`, with one node behind it, using the settings of `porthole serve`.
set -euo pipefail

porthole_binary=$1
listen_address=${PORTHOLE_LISTEN:-127.0.0.1:8931}
case $listen_address in
  *?:*) ;;
  *) listen_address=127.0.0.1:${listen_address#:} ;;
esac

temp_directory=$(mktemp -d)
child_pids=()
stop_children() {
  [ ${#child_pids[@]} = 0 ] || kill "${child_pids[@]}" 2>/dev/null || true
  wait
  rm -rf "$temp_directory"
}
trap stop_children EXIT
trap 'exit 0' INT TERM

if [ -n "${PORTHOLE_TOKEN:-}" ]; then token_expression=\$PORTHOLE_TOKEN; else token_expression="\$($porthole_binary token)"; fi
PORTHOLE_TOKEN=$("$porthole_binary" token)
PORTHOLE_MASTER_KEY=$("$porthole_binary" token --master)
PORTHOLE_NODE_SECRET=${PORTHOLE_NODE_SECRET:-$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')}
export PORTHOLE_TOKEN PORTHOLE_MASTER_KEY PORTHOLE_NODE_SECRET

mkfifo "$temp_directory/node"
"$porthole_binary" node --listen 127.0.0.1:0 >"$temp_directory/node" &
child_pids+=($!)
read -r startup_line <"$temp_directory/node"
export PORTHOLE_NODES=${startup_line##* }

# The settings are passed in a private file, since any local user can read process arguments.
env | sed -n "s/^\(PORTHOLE_[A-Z_]*\)=\(.*\)/\1='\2'/p" >"$temp_directory/settings"
wrangler dev --ip "${listen_address%:*}" --port "${listen_address##*:}" --inspector-port 0 --env-file "$temp_directory/settings" \
  --persist-to "${PORTHOLE_DATA_DIR:-.wrangler}/state" --show-interactive-dev-session=false &
child_pids+=($!)

echo "Once wrangler is ready, add the Worker to Claude Code with this line."
echo
echo "  claude mcp add --transport http porthole http://$listen_address/mcp/connector --header \"Authorization: Bearer $token_expression\""
echo
echo "This link makes you its owner, or resets the owner's password:"
echo
echo "  $("$porthole_binary" claim)"
wait $!
