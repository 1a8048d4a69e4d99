//! Screenshots as image blocks. A node's owner chooses how large its pictures are, so the limit is applied here too.

use std::io::Cursor;

use data_encoding::BASE64;
use image::{ImageFormat, ImageReader, ImageResult};
use rmcp::model::ContentBlock;
use tapproof_types::error::{Code, Error};

use crate::{call::blocking, server::Server};

/// A picture that is missing or damaged becomes a line that says so, since the rest of the answer still stands.
pub(crate) async fn block(server: &Server, bytes: Option<Vec<u8>>) -> ContentBlock {
    let (side, missing) = (server.settings.image_side.max(1), |why: String| Error::new(Code::EvidenceUnavailable, why));
    let fitted = blocking(move || {
        let bytes = bytes.ok_or_else(|| missing("the device gave none".to_owned()))?;
        fit(bytes, side).map_err(|error| missing(error.to_string()))
    });
    match fitted.await {
        Ok(jpeg) => ContentBlock::image(BASE64.encode(&jpeg), "image/jpeg"),
        Err(error) => ContentBlock::text(format!("there is no screenshot: {error}")),
    }
}

fn fit(bytes: Vec<u8>, side: u32) -> ImageResult<Vec<u8>> {
    let open = || ImageReader::new(Cursor::new(&bytes)).with_guessed_format();
    let (width, height) = open()?.into_dimensions()?;
    if width.max(height) <= side && open()?.format() == Some(ImageFormat::Jpeg) {
        return Ok(bytes);
    }
    let mut jpeg = Cursor::new(Vec::new());
    open()?
        .decode()?
        .thumbnail(side.min(width), side.min(height))
        .into_rgb8()
        .write_to(&mut jpeg, ImageFormat::Jpeg)?;
    Ok(jpeg.into_inner())
}
