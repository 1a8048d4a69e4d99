//! How WebDriverAgent's archive is downloaded. Its checksum is pinned, so it does not matter from where.

use std::path::Path;

use tapproof_os::child;
use tokio::process::Command;

use super::build::{PACKAGE, VERSION};

/// With no URL it uses npm, which knows of a company's mirror. Xcode does not bring npm, and every Mac has curl.
pub(super) fn download(url: &str, npm: Option<&Path>, archive: &Path) -> Command {
    if let Some(npm) = npm.filter(|_| url.is_empty()) {
        let mut npm = child::command(npm);
        npm.args(["pack", "--silent", "--no-update-notifier", &format!("{PACKAGE}@{VERSION}")]);
        npm.current_dir(archive.parent().unwrap_or(archive));
        return npm;
    }
    let published = format!("https://registry.npmjs.org/{PACKAGE}/-/{PACKAGE}-{VERSION}.tgz");
    let mut curl = child::command("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3", "--output"]);
    curl.arg(archive).args(["--url", if url.is_empty() { &published } else { url }]);
    curl
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_without_npm_fetches_the_same_archive_with_curl() {
        let [with, without] = [Some(Path::new("npm")), None].map(|npm| download("", npm, Path::new("a/b.tgz")));
        assert_eq!([with.as_std().get_program(), without.as_std().get_program()], ["npm", "curl"]);
        let url = without.as_std().get_args().last().unwrap().to_string_lossy();
        assert!(url.starts_with("https://") && url.ends_with(&format!("/-/{PACKAGE}-{VERSION}.tgz")));
    }
}
