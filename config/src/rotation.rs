//! A private log file of bounded size, which several processes may append to.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    path::{Path, PathBuf},
};

use tapproof_os::files::{is_at, private_file};

/// A full `NAME` becomes `NAME.1`, that becomes `NAME.2`, and so on up to `keep`.
pub(crate) struct RotatingFile {
    file: File,
    path: PathBuf,
    max_bytes: u64,
    keep: u16,
}

impl RotatingFile {
    pub(crate) fn open(path: PathBuf, max_bytes: u64, keep: u16) -> io::Result<Self> {
        Ok(Self { file: append_to(&path)?, path, max_bytes, keep })
    }

    fn rotate(&mut self) -> io::Result<()> {
        // Of the processes that find the file full, the first moves it and the others only follow.
        self.file.lock()?;
        let moved = self.set_aside();
        self.file.unlock()?;
        self.file = append_to(&self.path)?;
        moved
    }

    fn set_aside(&self) -> io::Result<()> {
        if !is_at(&self.file, &self.path) {
            return Ok(());
        }
        if self.keep == 0 {
            return fs::remove_file(&self.path);
        }
        let older = |age: u16| self.path.with_added_extension(age.to_string());
        for age in (1..self.keep).rev().filter(|&age| older(age).exists()) {
            fs::rename(older(age), older(age + 1))?;
        }
        fs::rename(&self.path, older(1))
    }
}

impl Write for RotatingFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() >= self.max_bytes {
            self.rotate()?;
        }
        self.file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    private_file().create(true).append(true).open(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn two_writers_keep_the_newest_lines_in_a_few_private_files() {
        let scratch = tempfile::tempdir().unwrap();
        let mut writers = [(); 2].map(|()| RotatingFile::open(scratch.path().join("a.log"), 4, 2).unwrap());
        for line in 0..9 {
            writers[line % 2].write_all(format!("{line}\n").as_bytes()).unwrap();
        }
        let read = |name: &str| fs::read_to_string(scratch.path().join(name)).unwrap();
        assert_eq!([read("a.log.2"), read("a.log.1"), read("a.log")], ["4\n5\n", "6\n7\n", "8\n"]);
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 3);
        assert_eq!(fs::metadata(scratch.path().join("a.log")).unwrap().mode() & 0o777, 0o600);
    }
}
