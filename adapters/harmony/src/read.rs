//! One read of the screen in one round trip. What else is asked for runs on the phone beside the dump, which is slowest.

use tapproof_screen::{Read, Screen};
use tapproof_types::error::{Code, Error};

use crate::{
    faults,
    phone::{Lost, Phone, Said, scratch_path},
    tree::parse_tree,
};

pub(crate) struct Reading {
    pub screen: Screen,
    /// The answer to [`faults::LIST`].
    pub listing: Said,
    /// The answer to the caller's command, which runs after the dump.
    pub after: Said,
    pub picture: Result<Vec<u8>, Error>,
}

pub(crate) async fn screen(phone: &Phone) -> Result<Screen, Lost> {
    let file = scratch_path();
    let [dumped, tree] = phone.read([&dump(&file), &format!("cat {file}.json; rm -f {file}.json")]).await?;
    Ok(parse(&dumped, &tree))
}

pub(crate) async fn screen_with_faults(phone: &Phone, after: &str, with_picture: bool) -> Result<Reading, Lost> {
    let file = scratch_path();
    let (shoot, said, fetch) = match with_picture {
        true => {
            (format!("{} >{file}.said 2>&1 & ", shoot(&file)), format!("cat {file}.said"), format!("cat {file}.jpeg"))
        }
        false => (String::new(), ":".to_owned(), ":".to_owned()),
    };
    let together = format!("{} >{file}.faults 2>&1 & {shoot}{}; wait", faults::LIST, dump(&file));
    let (tree, listing) = (format!("cat {file}.json"), format!("cat {file}.faults"));
    let last = format!("{fetch}; rm -f {file}.*");
    let [dumped, after, tree, listing, taken, jpeg] =
        phone.read([&together, after, &tree, &listing, &said, &last]).await?;
    Ok(Reading { screen: parse(&dumped, &tree), listing, after, picture: picture(&taken, jpeg) })
}

pub(crate) async fn screenshot(phone: &Phone) -> Result<Vec<u8>, Error> {
    let file = scratch_path();
    let [taken, jpeg] = phone.read([&shoot(&file), &format!("cat {file}.jpeg; rm -f {file}.jpeg")]).await?;
    picture(&taken, jpeg)
}

fn dump(file: &str) -> String {
    format!("uitest dumpLayout -p {file}.json")
}

/// Unlike `uitest screenCap`, this can run beside a dump.
fn shoot(file: &str) -> String {
    format!("snapshot_display -f {file}.jpeg")
}

fn parse(dumped: &Said, tree: &Said) -> Screen {
    match dumped.text().contains("DumpLayout saved to") {
        true => parse_tree(&tree.bytes).unwrap_or_else(|error| Screen::unread(Read::Unavailable, error.message)),
        false => Screen::unread(Read::Unavailable, format!("uitest gave no layout: {}", dumped.brief())),
    }
}

fn picture(taken: &Said, jpeg: Said) -> Result<Vec<u8>, Error> {
    match jpeg.bytes.starts_with(&[0xff, 0xd8]) {
        true => Ok(jpeg.bytes),
        false => Err(Error::new(Code::EvidenceUnavailable, format!("the phone took no screenshot: {}", taken.brief()))),
    }
}
