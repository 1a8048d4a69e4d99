//! AVDs on disk, and copies of them. An AVD is `NAME.ini`, which gives the path of a folder with its settings, disks
//! and snapshots. While an emulator runs, that folder has a lock file with its process id.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use rustix::process::{Pid, test_kill_process};
use tapproof_os::lock;

#[derive(Clone)]
pub(crate) struct Avd {
    pub name: String,
    /// The folder that has its `.ini`.
    pub home: PathBuf,
}

impl Avd {
    /// Where copy `number` of this one is, or would be.
    pub(crate) fn numbered(&self, number: u32) -> Self {
        Self { name: format!("{}_tapproof_{number}", self.name), home: self.home.clone() }
    }

    pub(crate) fn exists(&self) -> bool {
        self.ini().is_file()
    }

    /// Whether we made it from that template. No other AVD is ever overwritten.
    pub(crate) fn is_copy_of(&self, template: &Self) -> bool {
        fs::read_to_string(self.usual_folder().join(MARK)).is_ok_and(|name| name == template.name)
    }

    /// The process that runs it. One that was killed leaves its lock behind.
    pub(crate) fn holder(&self) -> Option<i32> {
        let folder = self.folder();
        ["hardware-qemu.ini.lock", "userdata-qemu.img.lock"].into_iter().find_map(|lock| {
            let pid = fs::read_to_string(folder.join(lock)).ok()?.trim_matches(['\0', '\n', ' ']).parse().ok()?;
            let signalled = test_kill_process(Pid::from_raw(i32::max(pid, 0))?);
            matches!(signalled, Ok(()) | Err(rustix::io::Errno::PERM)).then_some(pid)
        })
    }

    /// Makes this a copy of `template`, in place of any earlier copy. Neither may be running.
    pub(crate) fn copy_from(&self, template: &Self) -> io::Result<()> {
        let _only_copier = lock::wait_for(&self.home.join(format!(".{}.copying", self.name)))?;
        let (from, to) = (template.folder(), self.usual_folder());
        if (self.exists() || to.exists()) && !self.is_copy_of(template) {
            return Err(io::Error::other(format!("{} is there already, and is not a copy of it", self.name)));
        }
        let draft = self.home.join(format!(".{}.draft", self.name));
        remove_folder(&draft)?;
        let config =
            fs::read_to_string(from.join("config.ini"))?.replace(&*from.to_string_lossy(), &to.to_string_lossy());
        copy_folder(&from, &draft).inspect_err(|_| drop(remove_folder(&draft)))?;
        let names = [("AvdId", self.name.as_str()), ("avd.ini.displayname", &self.name)];
        fs::write(draft.join("config.ini"), with_keys(&config, &names))?;
        fs::write(draft.join(MARK), &template.name)?;
        // Each step leaves either no AVD or a marked one, so that an interrupted copy can be made again.
        let old = self.home.join(format!(".{}.old", self.name));
        remove_folder(&old)?;
        if to.exists() {
            fs::remove_file(self.ini()).or_else(forgive_absence)?;
            fs::rename(&to, &old)?;
        }
        fs::rename(&draft, &to)?;
        let relative = format!("avd/{}.avd", self.name);
        let places = [("path", &*to.to_string_lossy()), ("path.rel", &relative)];
        fs::write(self.ini(), with_keys(&fs::read_to_string(template.ini())?, &places))?;
        remove_folder(&old)
    }

    fn ini(&self) -> PathBuf {
        self.home.join(format!("{}.ini", self.name))
    }

    fn usual_folder(&self) -> PathBuf {
        self.home.join(format!("{}.avd", self.name))
    }

    /// Like the emulator, this falls back on the relative path if the whole `.android` folder has been moved.
    fn folder(&self) -> PathBuf {
        let ini = fs::read_to_string(self.ini()).unwrap_or_default();
        let value = |key: &str| ini.lines().filter_map(pair).find(|(name, _)| *name == key).map(|(_, value)| value);
        let places = [value("path").map(PathBuf::from), value("path.rel").map(|rest| self.home.join("..").join(rest))];
        places.into_iter().flatten().find(|folder| folder.is_dir()).unwrap_or_else(|| self.usual_folder())
    }
}

fn pair(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
}

fn with_keys(ini: &str, keys: &[(&str, &str)]) -> String {
    let kept = ini.lines().filter(|line| pair(line).is_none_or(|(name, _)| keys.iter().all(|(key, _)| *key != name)));
    kept.map(|line| format!("{line}\n")).chain(keys.iter().map(|(key, value)| format!("{key}={value}\n"))).collect()
}

/// Snapshots and `hardware-qemu.ini` hold the template's own name and paths, and the emulator writes them anew.
fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        let (source, target, name) = (from.join(&name), to.join(&name), name.to_string_lossy());
        if name.ends_with(".lock") || matches!(&*name, "snapshots" | "hardware-qemu.ini") {
            continue;
        }
        if source.is_dir() { copy_folder(&source, &target) } else { copy_disk(&source, &target) }?;
    }
    Ok(())
}

/// A disk of many gigabytes is mostly holes, which are kept.
fn copy_disk(from: &Path, to: &Path) -> io::Result<()> {
    if cfg!(target_os = "macos") {
        // APFS shares the blocks.
        return fs::copy(from, to).map(drop);
    }
    let (mut source, mut target) = (File::open(from)?, File::create(to)?);
    let (mut block, zeros) = (vec![0; BLOCK], vec![0; BLOCK]);
    while let length @ 1.. = source.read(&mut block)? {
        match block[..length] == zeros[..length] {
            true => target.seek_relative(length as i64)?,
            false => target.write_all(&block[..length])?,
        }
    }
    target.set_len(source.stream_position()?)
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(forgive_absence)
}

fn forgive_absence(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

const MARK: &str = "tapproof-template";
const BLOCK: usize = 64 << 10;
