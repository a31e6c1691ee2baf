//! Chromium's command line. Callers can add nothing to it.

use std::path::Path;

/// Width and height, in CSS pixels.
pub(crate) const VIEWPORT_SIZE: (i64, i64) = (1280, 800);

pub(super) const SANDBOX_HINT: &str = " Chromium's sandbox needs unprivileged user namespaces or its setuid helper: \
    install chromium-sandbox (Debian) or Google Chrome.";

const COMMON_FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-startup-window",
    // The headless shell would otherwise put every site in one process.
    "--site-per-process",
    // No traffic may bypass the `EgressProxy`, including loopback, DNS, QUIC and WebRTC over UDP. The headless shell
    // supports only the first WebRTC flag, and the full browser only the second.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--deny-permission-prompts",
    // The headless shell would otherwise send no `Accept-Language`, and the full browser that of the host's locale.
    "--accept-lang=en-US,en",
    // `window.viewport`, an API for foldable screens, hides the element of that ID from scripts that predate it.
    // `fetchLater` would send a request, which can set a cookie, after a tab has been reset.
    "--disable-blink-features=ViewportSegments,FetchLaterAPI",
    // Every tab is a background tab, and must not be throttled.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-gpu",
    "--disable-sync",
    "--hide-scrollbars",
    "--mute-audio",
    "--no-default-browser-check",
    "--no-first-run",
    "--password-store=basic",
    "--use-mock-keychain",
];

const DISABLED_FEATURES: &[&str] = &[
    // The browser must request exactly the given URL, exactly once.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "Prerender2",
    "BackForwardCache",
    // These features send multicast on the local network, or contact the browser vendor's servers.
    "WebRtcHideLocalIpsWithMdns",
    "MediaRouter",
    "AutofillServerCommunication",
    "OptimizationHints",
    "Translate",
];

/// Emulates a desktop with a mouse, regardless of the host's input devices.
const DESKTOP_POINTER_FLAG: &str =
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4";

const FEATURES_DISABLED_FOR_READS: &[&str] = &[
    // A spare renderer for every context costs a quarter of a small read's CPU time.
    "SpareRendererForSitePerProcess",
    // The node cannot detect a downloaded script that is still compiling on a background thread.
    "ScriptStreaming",
];

const FEATURES_DISABLED_FOR_WARM_SITES: &[&str] = &[
    // A queued report would be sent, and could set a cookie, after a tab has been reset.
    "Reporting",
    // A new frame host and compositor for each document cost a third of a small read's CPU time.
    "RenderDocument",
];

/// Optimized code is discarded with its document, so in a short read it rarely repays its compilation.
const DELAYED_OPTIMIZATION_FLAGS: &str =
    " --invocation-count-for-maglev=3000 --invocation-count-for-turbofan=30000";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LaunchMode<'a> {
    Read,
    /// Omits the flags that affect page performance.
    Audit,
    /// A browser dedicated to one run. If `profile` is `None`, the profile is created in the scratch directory.
    Run {
        profile: Option<&'a Path>,
        is_headed: bool,
    },
}

/// Chromium refuses to start its sandbox as root.
pub fn is_sandbox_enabled() -> bool {
    !rustix::process::geteuid().is_root()
}

pub(super) fn build_flags(mode: LaunchMode<'_>, scratch_directory: &Path, proxy_url: &str) -> Vec<String> {
    let is_reading = mode != LaunchMode::Audit;
    let is_stateless = mode == LaunchMode::Read;
    let disabled_features = [
        DISABLED_FEATURES,
        if is_reading { FEATURES_DISABLED_FOR_READS } else { &[] },
        if is_stateless { FEATURES_DISABLED_FOR_WARM_SITES } else { &[] },
    ]
    .concat();
    let (profile, mode_flag) = match mode {
        LaunchMode::Run { profile, .. } => (profile, "--enable-features=WebMCP"),
        LaunchMode::Read | LaunchMode::Audit => (None, "--block-new-web-contents"),
    };
    let launch_flags = [
        mode_flag.to_owned(),
        format!("--user-data-dir={}", profile.unwrap_or(&scratch_directory.join("profile")).display()),
        format!("--proxy-server={proxy_url}"),
        format!("--window-size={},{}", VIEWPORT_SIZE.0, VIEWPORT_SIZE.1),
        // A new renderer's heap starts so small that a short read would collect garbage many times.
        format!(
            "--js-flags=--max-old-space-size=1024{}{}",
            if is_reading { " --min-semi-space-size=16" } else { "" },
            if is_stateless { DELAYED_OPTIMIZATION_FLAGS } else { "" }
        ),
        format!("--disable-features={}", disabled_features.join(",")),
    ];
    let is_headed = matches!(mode, LaunchMode::Run { is_headed: true, .. });
    let optional_flags = [
        (!is_headed).then_some("--headless"),
        (!is_sandbox_enabled()).then_some("--no-sandbox"),
        is_reading.then_some(DESKTOP_POINTER_FLAG),
        // A warm renderer already holds the bytecode that this cache would serialize.
        is_stateless.then_some("--v8-cache-options=none"),
    ];
    COMMON_FLAGS
        .iter()
        .copied()
        .chain(optional_flags.into_iter().flatten())
        .map(str::to_owned)
        .chain(launch_flags)
        .collect()
}
