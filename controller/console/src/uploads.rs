//! Builds that are dropped on a device's page. Each waits in a private folder until it has been installed.

use std::{path::Path, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::{self, State},
};
use futures_util::StreamExt;
use tapproof_client::Client;
use tapproof_types::error::Error;
use tokio::io::AsyncWriteExt;

use crate::{api::Failure, bad_input, takeover::Folders};

/// Answers with the path by which a step can name it.
pub(crate) async fn receive(
    State((_, folders)): State<(Client, Arc<Folders>)>,
    extract::Path(name): extract::Path<String>,
    body: Body,
) -> Result<Json<String>, Failure> {
    if Path::new(&name).file_name() != Some(name.as_ref()) {
        return Err(bad_input("a build's name cannot have a folder in it").into());
    }
    let unstored = |error: &dyn std::fmt::Display| -> Error { bad_input(format!("{name} was not stored: {error}")) };
    let folder = tempfile::tempdir_in(folders.uploads.path()).map_err(|error| unstored(&error))?;
    let path = folder.path().join(&name);
    let mut file = tokio::fs::File::create(&path).await.map_err(|error| unstored(&error))?;
    let (mut pieces, mut bytes) = (body.into_data_stream(), 0);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| unstored(&error))?;
        bytes += piece.len() as u64;
        if bytes > LARGEST {
            return Err(unstored(&"it is over the limit of 4 GiB").into());
        }
        file.write_all(&piece).await.map_err(|error| unstored(&error))?;
    }
    file.flush().await.map_err(|error| unstored(&error))?;
    let _ = folder.keep();
    Ok(Json(path.to_string_lossy().into_owned()))
}

const LARGEST: u64 = 4 << 30;
