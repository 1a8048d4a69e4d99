//! Reads a zip from a stranger. It extracts nothing, and bounds the memory and time that the zip can ask for.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
    rc::Rc,
};

use tapproof_types::ids::{Blob, Hasher};
use zip::ZipArchive;

use super::{BundleError, invalid};
use crate::ByteSize;

pub(super) struct Archive {
    zip: ZipArchive<Rationed>,
    /// How many more bytes it may unpack to.
    allowance: u64,
    /// Bytes before the first file or after the directory, where no signature covers them.
    pub(super) has_stowaway: bool,
}

/// A file that fails once so much of it has been read.
struct Rationed {
    file: BufReader<File>,
    left: Rc<Cell<u64>>,
}

pub(super) const WHOLE: &str = "the zip";
/// Room for the names of some 100,000 files.
const DIRECTORY_BYTES: u64 = 16 << 20;
/// A zip may unpack to this much, plus so many times its own size.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 100;

impl Archive {
    pub(super) fn open(path: &Path) -> Result<Self, BundleError> {
        let unreadable = |source| BundleError::Unreadable { path: path.to_owned(), source };
        // Asked first, since opening a pipe would wait for ever.
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(unreadable(io::Error::other("it is not a file")));
        }
        let file = File::open(path).map_err(unreadable)?;
        let has_mark = |mark: &[u8; 4], at: u64| {
            let mut found = [0; 4];
            file.read_exact_at(&mut found, at).is_ok() && found == *mark
        };
        let ends_cleanly = has_mark(b"PK\x05\x06", metadata.len().saturating_sub(22));

        let left = Rc::new(Cell::new(DIRECTORY_BYTES));
        let reader = Rationed { file: BufReader::new(file), left: Rc::clone(&left) };
        let mut zip = ZipArchive::new(reader).map_err(|why| invalid(WHOLE, why))?;
        left.set(u64::MAX);
        // Other programs might show the file that this one did not check.
        if zip.has_duplicate_names() || zip.has_overlapping_entries().map_err(|why| invalid(WHOLE, why))? {
            return Err(invalid(WHOLE, "two of its files have one name, or share their bytes"));
        }
        zip.validate_header_consistency().map_err(|why| invalid(WHOLE, why))?;
        let starts_cleanly = zip.by_index_raw(0).is_ok_and(|first| first.header_start() == 0);
        let allowance = metadata.len().saturating_mul(MAX_RATIO).saturating_add(FREE_BYTES);
        Ok(Self { zip, allowance, has_stowaway: !starts_cleanly || !ends_cleanly })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.zip.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned()).collect()
    }

    pub(super) fn read(&mut self, name: &str, limit: u64) -> Result<Vec<u8>, BundleError> {
        let mut content = Vec::new();
        self.stream(name, limit, |piece| content.extend_from_slice(piece))?;
        Ok(content)
    }

    pub(super) fn measure(&mut self, name: &str, limit: u64) -> Result<Blob, BundleError> {
        let mut hasher = Hasher::default();
        let bytes = self.stream(name, limit, |piece| hasher.update(piece))?;
        Ok(Blob { digest: hasher.finish(), bytes })
    }

    /// Counts what really comes out, since the sizes in a zip's headers can lie.
    fn stream(&mut self, name: &str, limit: u64, mut take: impl FnMut(&[u8])) -> Result<u64, BundleError> {
        let mut file = self.zip.by_name(name).map_err(|why| match why {
            zip::result::ZipError::FileNotFound => invalid(name, "it is missing"),
            why => invalid(name, why),
        })?;
        if !file.is_file() {
            return Err(invalid(name, "it is not a plain file"));
        }
        let (mut piece, mut total) = (vec![0; 64 << 10], 0);
        loop {
            let count = file.read(&mut piece).map_err(|why| invalid(name, why))?;
            if count == 0 {
                return Ok(total);
            }
            total += count as u64;
            if total.max(file.size()) > limit {
                return Err(invalid(name, format!("it unpacks to more than {}", ByteSize(limit))));
            }
            let too_much = || invalid(name, format!("the zip unpacks to more than {MAX_RATIO} times its size"));
            self.allowance = self.allowance.checked_sub(count as u64).ok_or_else(too_much)?;
            take(&piece[..count]);
        }
    }
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.unwrap_or(0));
        left.map(|_| count).ok_or_else(|| io::Error::other("its directory is too large, or is not there"))
    }
}

impl Seek for Rationed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
