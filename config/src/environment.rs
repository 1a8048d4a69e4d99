//! The variables that say where each platform's tools are. A service manager or an MCP client starts tapproof
//! without them, unless they are written into its entry.

/// Those that are set now, with their values. None of them holds a secret.
pub fn tool_variables() -> Vec<(&'static str, String)> {
    let set = |name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?));
    NAMES.into_iter().filter_map(set).collect()
}

const NAMES: [&str; 17] = [
    "ANDROID_HOME",
    "ANDROID_SDK_ROOT",
    "ANDROID_AVD_HOME",
    "ANDROID_EMULATOR_HOME",
    "ANDROID_SDK_HOME",
    "ANDROID_USER_HOME",
    "ADB_SERVER_SOCKET",
    "ANDROID_ADB_SERVER_ADDRESS",
    "ANDROID_ADB_SERVER_PORT",
    "DEVELOPER_DIR",
    "USBMUXD_SOCKET_ADDRESS",
    "HDC_HOME",
    "DEVECO_SDK_HOME",
    "HOS_SDK_HOME",
    "OHOS_SDK_HOME",
    "OHOS_BASE_SDK_HOME",
    "OHOS_HDC_SERVER_PORT",
];
