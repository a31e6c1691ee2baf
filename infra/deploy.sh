#!/usr/bin/env bash
# Usage: deploy.sh PORTHOLE_BINARY
# Deploys the built Worker to PORTHOLE_PUBLIC_URL, in front of PORTHOLE_NODES. docs/deploying.md has the steps.
set -euo pipefail

porthole_binary=$1
exit_with_error() { echo "$*" >&2; exit 1; }

# Usage: check_origin SETTING_NAME ORIGIN
# A Worker cannot connect to IP addresses or private host names, and the node secret must be sent over TLS.
check_origin() {
  local host=${2#https://}
  host=$(tr '[:upper:]' '[:lower:]' <<<"${host%/}")
  [[ $host =~ ^([a-z0-9-]+\.)+[a-z][a-z0-9-]*(:[0-9]+)?$ && ! $host =~ \.(local|localhost|internal)(:|$) ]] &&
    [[ $host != *:* || $2 == https://* ]] && return
  exit_with_error "$1: \"$2\" is not a public https origin, such as https://porthole.example.com"
}

check_origin PORTHOLE_PUBLIC_URL "${PORTHOLE_PUBLIC_URL:-}"
for setting_name in PORTHOLE_NODES ${PORTHOLE_RUNTIME_NODES:+PORTHOLE_RUNTIME_NODES}; do
  read -ra nodes <<<"$(sed 's/ *= */=/g; s/,/ /g' <<<"${!setting_name:-}")"
  for node in "${nodes[@]:-}"; do check_origin "$setting_name" "${node#*=}"; done
done
[ -n "${PORTHOLE_NODE_SECRET:-}" ] || exit_with_error "PORTHOLE_NODE_SECRET is not set. Set it to the secret that the nodes use."

# Each deployment has its own data directory, separate from that of a local server.
host=${PORTHOLE_PUBLIC_URL#https://}
host=${host%/}
export PORTHOLE_DATA_DIR=${PORTHOLE_DATA_DIR:-${XDG_DATA_HOME:-$HOME/.local/share}/porthole}/deployments/$host
# Locally generated secrets overwrite the Worker's only if the `deployed` file shows that they were the last deployed.
uses_generated_secrets=yes
[ -z "${PORTHOLE_MASTER_KEY:-}${PORTHOLE_TOKEN:-}" ] || uses_generated_secrets=
if [ ! -e "$PORTHOLE_DATA_DIR/deployed" ] && [[ -z ${PORTHOLE_MASTER_KEY:-} || -z ${PORTHOLE_TOKEN:-} ]]; then
  if secret_list_output=$(wrangler secret list 2>&1); then
    [[ $secret_list_output != *PORTHOLE_MASTER_KEY* ]] ||
      exit_with_error "The Worker has a master key that was not deployed from this machine. Set both PORTHOLE_MASTER_KEY and PORTHOLE_TOKEN."
  else
    [[ $secret_list_output == *"not found"* ]] || exit_with_error "$secret_list_output"
  fi
fi
PORTHOLE_TOKEN=$("$porthole_binary" token)
PORTHOLE_MASTER_KEY=$("$porthole_binary" token --master)
export PORTHOLE_TOKEN PORTHOLE_MASTER_KEY
"$porthole_binary" doctor || exit_with_error "Nothing was deployed."

# Every setting is uploaded as a secret from a private file, since any local user can read process arguments.
secrets_file=$(mktemp)
trap 'rm -f "$secrets_file"' EXIT
node --print 'JSON.stringify(Object.fromEntries(Object.entries(process.env).filter(([name]) =>
  /^PORTHOLE_(?!DATA_DIR|TOOL_CACHE|CHROME|LISTEN)/.test(name))))' >"$secrets_file"
domain_args=()
[[ $host == *.workers.dev ]] || domain_args=(--domain "$host")
wrangler deploy --secrets-file "$secrets_file" ${domain_args[@]+"${domain_args[@]}"}
if [ -n "$uses_generated_secrets" ]; then touch "$PORTHOLE_DATA_DIR/deployed"; else rm -f "$PORTHOLE_DATA_DIR/deployed"; fi

echo "The token and the master key are in $PORTHOLE_DATA_DIR, unless you set them. Keep a copy."
echo "This link makes you the owner, or resets the owner's password:"
"$porthole_binary" claim
