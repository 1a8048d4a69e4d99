//! `file_downloaded`, over the downloads that the task's screen reads have reported.

use tapproof_plan::{Check, policy::fits_wildcards};
use tapproof_screen::Download;

use crate::finding::{Finding, Holds};

/// `downloads` have the time of their read. Those after `until_ms` do not count. `None` for any other criterion.
pub(crate) fn examine(check: &Check, downloads: &[(u64, Download)], until_ms: u64) -> Option<Finding> {
    let Check::FileDownloaded { name, bytes, min_bytes, contains, sha256 } = check else { return None };
    let fault = |own: &Download| match (contains, &own.text) {
        _ if name.as_ref().is_some_and(|name| !fits_wildcards(name, &own.name)) => Some("has another name"),
        _ if own.sha256.is_none() => Some("did not arrive whole"),
        _ if bytes.is_some_and(|bytes| bytes != own.bytes) || Some(own.bytes) < *min_bytes => Some("has another size"),
        _ if sha256.is_some() && *sha256 != own.sha256 => Some("has another SHA-256"),
        (Some(_), None) => Some("is not a text of up to 4 MiB"),
        (Some(wanted), Some(text)) if !text.replace("\r\n", "\n").contains(wanted) => Some("does not have that text"),
        _ => None,
    };
    let so_far = downloads.iter().filter(|(at_ms, _)| *at_ms <= until_ms).map(|(_, own)| (own, fault(own)));
    Some(match so_far.max_by_key(|(_, fault)| fault.is_none()) {
        Some((own, None)) => {
            Finding { observed: Some(own.to_string()), ..Finding::new(Holds::Yes, format!("{own} was downloaded")) }
        }
        Some((own, Some(fault))) => Finding::new(Holds::No, format!("the download {own} {fault}")),
        None => Finding::new(Holds::No, "nothing was downloaded"),
    })
}
