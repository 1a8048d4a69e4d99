//! HTTP logins. The name and password in a URL answer the challenges of that origin alone, and never reach its page.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use url::Url;

use crate::cdp::{Cdp, text};

#[derive(Default)]
pub(crate) struct Logins {
    by_origin: HashMap<String, [String; 2]>,
    /// The requests that have had their one try.
    tried: HashSet<String>,
    /// The last page to ask was given none, or did not accept it.
    pub(crate) is_refused: bool,
}

impl Logins {
    /// Takes the login out of a URL, and says whether it had one. A page whose address has one cannot use `fetch`.
    pub(crate) fn take_from(&mut self, url: &mut Url) -> bool {
        if url.username().is_empty() && url.password().is_none() {
            return false;
        }
        let decoded = |part: &str| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = [url.username(), url.password().unwrap_or_default()].map(decoded);
        self.by_origin.insert(url.origin().ascii_serialization(), login);
        url.set_username("").and(url.set_password(None)).is_ok()
    }

    pub(crate) fn has(&self, url: &Url) -> bool {
        self.by_origin.contains_key(&url.origin().ascii_serialization())
    }

    pub(super) fn answer(&mut self, cdp: &Cdp, session: &str, params: &Value) {
        let (request, challenge) = (text(&params["requestId"]), &params["authChallenge"]);
        if self.tried.len() >= MOST_TRIED {
            self.tried.clear();
        }
        let login = self.by_origin.get(text(&challenge["origin"])).filter(|_| challenge["source"] == "Server");
        let answer = match login.filter(|_| self.tried.insert(request.to_owned())) {
            Some([name, password]) => json!({"response": "ProvideCredentials", "username": name, "password": password}),
            None => {
                self.is_refused |= params["resourceType"] == "Document";
                json!({"response": "CancelAuth"})
            }
        };
        cdp.post(session, "Fetch.continueWithAuth", json!({"requestId": request, "authChallengeResponse": answer}));
    }
}

const MOST_TRIED: usize = 1_000;
