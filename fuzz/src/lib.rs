//! What the targets share. Each of them is a file in `bin`.

use tapproof_loader::{File, Files};
use tapproof_plan::{Build, PlanFile};
use tapproof_screen::{
    Screen, Tree,
    act::{Use, aim_at},
    outline::outline,
    selector::Selector,
};
use tapproof_types::{error::Error, ids::Digest};

/// Does with a parsed tree what `observe` and a `tap` would.
pub fn use_screen(parsed: Result<Screen, Error>) {
    let Ok(screen) = parsed.map(Screen::sanitized) else { return };
    let tree = Tree::new(&screen);
    let names = screen.elements.iter().filter_map(|element| element.name());
    for selector in names.rev().take(2).map(Selector::text) {
        let _ = aim_at(&tree, &selector, Use::Tap).map_err(|miss| miss.explain(&tree, &selector.into()));
    }
    outline(&screen, tree.refs());
}

/// Gives these bytes for every path, so that no input can make a target read the disk.
pub struct OneFile<'a>(pub &'a [u8]);

impl Files for OneFile<'_> {
    fn read(&self, _: Option<&str>, path: &str) -> Result<File, String> {
        Ok(File { name: path.to_owned(), bytes: self.0.to_vec() })
    }

    fn build(&self, _: Option<&str>, _: &[String]) -> Result<Build, String> {
        Err("there are no builds".to_owned())
    }

    fn file(&self, _: Option<&str>, path: &str) -> Result<PlanFile, String> {
        Ok(PlanFile { path: path.to_owned(), digest: Digest::of(self.0), bytes: self.0.len() as u64 })
    }
}
