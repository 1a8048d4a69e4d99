//! Why a page did not load, in words, with what to try.

/// `why` has Chromium's name for the error, or the system's for a connection that failed.
pub(crate) fn explain(why: &str) -> (String, &'static str) {
    let known = KNOWN.iter().find(|(sign, ..)| why.contains(sign));
    known.map_or((why.to_owned(), UNREACHABLE), |(_, words, hint)| (format!("{words} ({why})"), hint))
}

pub(crate) const LOGIN_WANTED: &str = "ERR_INVALID_AUTH_CREDENTIALS";
const UNREACHABLE: &str = "check that its server is running, and can be reached from the machine that runs the browser";

const KNOWN: &[(&str, &str, &str)] = &[
    (
        LOGIN_WANTED,
        "the site asks for a login, and has accepted none",
        "give a name and password in the URL, as in https://ann:${secret.PASSWORD}@host/",
    ),
    (
        "ERR_CERT_DATE_INVALID",
        "its certificate has expired, or is not valid yet",
        "renew it, or check the clock of the machine that runs the browser",
    ),
    (
        "ERR_CERT_COMMON_NAME_INVALID",
        "its certificate is for another name",
        "use the host name that the certificate has",
    ),
    (
        "ERR_CERT_",
        "its certificate is not trusted",
        "list it or its CA in `proxy.extra_roots` on the machine that runs the browser; it must be for this host's name",
    ),
    ("CLIENT_AUTH_CERT", "the site asks for a client certificate", "client certificates are unsupported"),
    ("ERR_SSL_", "no secure connection could be made", "if the server speaks plain HTTP, use http:// in the URL"),
    (
        "ERR_CONNECTION_CLOSED",
        "the server closed the connection",
        "look at its log; if it speaks plain HTTP, use http:// in the URL",
    ),
    (
        "ERR_EMPTY_RESPONSE",
        "the server hung up without an answer",
        "look at its log; if it speaks HTTPS, use https:// in the URL",
    ),
    ("ERR_TOO_MANY_REDIRECTS", "it redirects without end", "`clear_state: true` drops a cookie that may be the cause"),
    ("ERR_UNSAFE_PORT", "browsers refuse this port", "serve the app on another one"),
    (
        "ERR_HTTP_RESPONSE_CODE_FAILURE",
        "the server answered with an error and no page",
        "check the URL's path, and the server's log",
    ),
    ("ERR_ABORTED", "it is a download or an empty answer, and not a page", "open a page, and tap its link to the file"),
    (
        "lookup address",
        "its host name is unknown",
        "check the spelling, and that the machine that runs the browser can look it up",
    ),
    ("no answer within", "the server is too slow", "raise `web.load_timeout`, or look at the server's log"),
];
