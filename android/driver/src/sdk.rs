//! Where people keep Android's tools. An MCP client or a service starts us with a bare `PATH`, so the places that
//! installers use count too.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use tapproof_os::child::find_program;

use crate::{AndroidSettings, avd::Avd};

/// Looked up anew on each use, so tools that are installed later are found.
pub(crate) struct Sdk {
    roots: Vec<PathBuf>,
    /// False when the settings name the SDK.
    searches_path: bool,
    avd_homes: Vec<PathBuf>,
}

impl Sdk {
    pub(crate) fn new(settings: &AndroidSettings) -> Self {
        let set = |path: &PathBuf| Some(path.clone()).filter(|path| !path.as_os_str().is_empty());
        let under = |variable: &str, rest: &str| {
            env::var_os(variable).and_then(|top| set(&top.into())).map(|top| top.join(rest))
        };
        let home = |rest: &str| env::home_dir().map(|home| home.join(rest));
        let avd_homes = match set(&settings.avd_home) {
            Some(chosen) => vec![chosen],
            None => {
                let named = AVD_VARIABLES.iter().filter_map(|(variable, rest)| under(variable, rest));
                named.chain([".android/avd", ".config/.android/avd"].into_iter().filter_map(home)).collect()
            }
        };
        if let Some(chosen) = set(&settings.sdk) {
            return Self { roots: vec![chosen], searches_path: false, avd_homes };
        }
        let named = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(|variable| under(variable, ""));
        let usual = HOME_ROOTS.into_iter().filter_map(home).chain(SYSTEM_ROOTS.map(PathBuf::from));
        Self { roots: named.chain(usual).collect(), searches_path: true, avd_homes }
    }

    /// The one on `PATH` comes first: a server of another version would be killed by the person's next `adb`.
    pub(crate) fn adb(&self) -> Option<PathBuf> {
        self.on_path("adb").or_else(|| self.in_sdk("platform-tools/adb"))
    }

    /// The SDK's comes first: `PATH` often still has the retired one from `tools/`.
    pub(crate) fn emulator(&self) -> Option<PathBuf> {
        self.in_sdk("emulator/emulator").or_else(|| self.on_path("emulator"))
    }

    /// The AVDs that could be booted. `emulator -list-avds` reads the same files, slowly.
    pub(crate) fn avds(&self) -> Vec<String> {
        let files = self.avd_homes.iter().filter_map(|home| fs::read_dir(home).ok()).flatten().flatten();
        let name = |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".ini")?.to_owned());
        let mut names: Vec<String> = files.filter_map(name).collect();
        if names.is_empty() || self.emulator().is_none() {
            return Vec::new();
        }
        names.sort();
        names.dedup();
        names
    }

    pub(crate) fn avd(&self, name: &str) -> Option<Avd> {
        let mut places = self.avd_homes.iter().map(|home| Avd { name: name.to_owned(), home: home.clone() });
        places.find(|avd| !name.contains('/') && avd.exists())
    }

    fn in_sdk(&self, program: &str) -> Option<PathBuf> {
        self.roots.iter().map(|root| root.join(program)).find(|file| file.is_file())
    }

    fn on_path(&self, program: &str) -> Option<PathBuf> {
        let places = ["", "/opt/homebrew/bin", "/usr/local/bin"].map(|folder| Path::new(folder).join(program));
        self.searches_path.then(|| find_program(places)).flatten()
    }
}

const AVD_VARIABLES: [(&str, &str); 4] = [
    ("ANDROID_AVD_HOME", ""),
    ("ANDROID_USER_HOME", "avd"),
    ("ANDROID_EMULATOR_HOME", "avd"),
    ("ANDROID_SDK_HOME", ".android/avd"),
];
const HOME_ROOTS: [&str; 3] = ["Library/Android/sdk", "Android/Sdk", "android-sdk"];
const SYSTEM_ROOTS: [&str; 5] = [
    "/opt/homebrew/share/android-commandlinetools",
    "/usr/local/share/android-commandlinetools",
    "/usr/local/lib/android/sdk",
    "/opt/android-sdk",
    "/usr/lib/android-sdk",
];
