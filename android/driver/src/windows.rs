//! Which of an app's windows show, by the window manager. Accessibility leaves out those under a modal one, and a
//! dialog that fills the screen, as a bottom sheet's does, looks like any page in the tree.

use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::shell::Shell;

/// A script whose output [`Shown::parse`] reads.
pub(crate) const LIST: &str = "dumpsys window windows | grep -E 'Window #| package=| ty=| fl=|isReadyForDisplay'";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Shown {
    /// Activities and dialogs.
    pub pages: usize,
    /// Menus, suggestions and the like.
    pub popups: usize,
    /// One of them forbids pictures of itself.
    pub is_secure: bool,
}

impl Shown {
    pub(crate) fn parse(listing: &str, package: &str) -> Self {
        let mut shown = Self::default();
        for window in listing.split("Window #").skip(1) {
            let field = |name: &str| window.split_whitespace().find_map(|word| word.strip_prefix(name));
            if field("package=") != Some(package) || field("isReadyForDisplay()=") != Some("true") {
                continue;
            }
            shown.is_secure |= is_secure(window);
            // Before Android 9 the type is a number.
            match field("ty=").unwrap_or_default().trim_end_matches('}') {
                "BASE_APPLICATION" | "APPLICATION" | "1" | "2" => shown.pages += 1,
                "APPLICATION_PANEL" | "APPLICATION_SUB_PANEL" | "APPLICATION_ATTACHED_DIALOG" => shown.popups += 1,
                "1000" | "1002" | "1003" => shown.popups += 1,
                _ => {}
            }
        }
        shown
    }
}

/// Before Android 9 the flags are a number.
fn is_secure(window: &str) -> bool {
    let flags = window.split(" fl=").nth(1).and_then(|rest| rest.lines().next()).unwrap_or_default();
    flags.split(' ').any(|flag| match flag.strip_prefix('#') {
        Some(bits) => u32::from_str_radix(bits, 16).is_ok_and(|bits| bits & 0x2000 != 0),
        None => flag == "SECURE",
    })
}

/// The process that the topmost "isn't responding" or "keeps stopping" dialog is about. Their titles are not translated.
pub(crate) async fn failed_process(shell: &Shell) -> Result<Option<String>, Error> {
    let titles = "dumpsys window windows | grep -E 'Window #.* Application (Not Responding|Error): '";
    let listing = shell.query(titles).await?.text();
    Ok(listing.lines().find_map(|line| Some(printable(line.rsplit_once(": ")?.1.split(['}', ' ']).next()?))))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn in_the_corpus_an_app_shows_one_page_on_every_android_and_a_popup_is_counted() {
        let folder = Path::new(&std::env::var_os("TAPPROOF_CORPUS").unwrap()).join("android/dumpsys");
        let read = |name: &str| fs::read_to_string(folder.join(format!("window-windows-{name}.txt"))).unwrap();
        for api in 25..=36 {
            let listing = read(&format!("api{api}"));
            let packages = listing.split_whitespace().filter_map(|word| word.strip_prefix("package="));
            let most = packages.map(|package| Shown::parse(&listing, package)).map(|it| it.pages + it.popups).max();
            assert_eq!(most, Some(1), "API {api}");
        }
        let shown = Shown::parse(&read("active-window-with-popup"), "com.zillow.android.zillowmap");
        assert_eq!(shown, Shown { pages: 1, popups: 1, is_secure: false });
    }
}
