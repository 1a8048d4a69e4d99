//! Adding pictures, videos and sounds to the device's library, in folders of our own.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_driver::Undelivered;
use tapproof_types::error::Code;

use crate::{device::Device, shell::quote, undo::on_tidy};

pub(crate) async fn add(device: &Device, paths: &[PathBuf], deadline: Duration) -> Result<(), Undelivered> {
    let mut files = Vec::new();
    for path in paths {
        let bad = |why: String| Undelivered::refused(Code::InvalidRequest, format!("cannot add {}: {why}", name(path)));
        let kind = Kind::of(path).ok_or_else(|| bad("it is not a picture, a video or a sound".to_owned()))?;
        files.push((kind, name(path), tokio::fs::File::open(path).await.map_err(|error| bad(error.to_string()))?));
    }
    for (index, (kind, name, file)) in files.into_iter().enumerate() {
        match add_one(device, kind, &name, file, deadline).await {
            Err(Undelivered::NotSent(error)) if index > 0 => return Err(Undelivered::Unknown(error)),
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn add_one(
    device: &Device,
    kind: &Kind,
    name: &str,
    file: tokio::fs::File,
    deadline: Duration,
) -> Result<(), Undelivered> {
    let folder = format!("/storage/emulated/{}/{}/{ALBUM}", device.user, kind.folder);
    let table = format!("--uri content://media/external/{}/media", kind.table);
    let remove = format!("content delete {table} --where \"_data LIKE '{folder}/%'\"; rm -rf {folder}");
    // The broadcast is ignored from Android 11.
    let scan = match device.profile.api {
        30.. => "content call --uri content://media --method scan_file --arg \"$file\"",
        _ => "am broadcast -a android.intent.action.MEDIA_SCANNER_SCAN_FILE -d \"file://$file\"",
    };
    let script = format!(
        "file={folder}/{name}; n=1; while [ -e $file ]; do file={folder}/$((++n))-{name}; done; \
         {} && mkdir -p {folder} && cat >$file && {scan} >/dev/null && echo $file",
        on_tidy(&folder, &quote(&remove))
    );
    let stored = device.shell.feed(&script, file, deadline).await?.accepted(&format!("store {name}"))?.text();
    let row = quote(&format!("_data='{}'", stored.trim()));
    let is_listed = format!("content query {table} --projection _id --where {row} | grep -q Row:");
    device.shell.confirm(&is_listed, &format!("the device's library did not take {name}")).await
}

/// With nothing that a shell, a URI or a query would read as more than a letter.
fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_start_matches('.').replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_")
}

struct Kind {
    folder: &'static str,
    table: &'static str,
    endings: &'static [&'static str],
}

impl Kind {
    fn of(path: &Path) -> Option<&'static Self> {
        let ending = path.extension()?.to_str()?.to_lowercase();
        KINDS.iter().find(|kind| kind.endings.contains(&ending.as_str()))
    }
}

const ALBUM: &str = "tapproof-media";
static KINDS: [Kind; 3] = [
    Kind {
        folder: "Pictures",
        table: "images",
        endings: &["png", "jpg", "jpeg", "gif", "webp", "heic", "heif", "bmp"],
    },
    Kind { folder: "Movies", table: "video", endings: &["mp4", "m4v", "mov", "webm", "mkv", "3gp"] },
    Kind { folder: "Music", table: "audio", endings: &["mp3", "m4a", "aac", "wav", "ogg", "opus", "flac"] },
];
