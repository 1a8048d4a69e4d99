//! Which server is asked, for which model, and with which key: from the settings, else the environment, else `.env`.

use tapproof_screen::text::{printable, quote};
use tapproof_types::{
    error::{Code, Error},
    saved::unpasted,
};
use url::{Host, Url};

use crate::{dotenv::Variables, settings::PlannerSettings};

/// It is neither `Debug` nor `Serialize`, because of its key.
pub(crate) struct Endpoint {
    pub provider: Provider,
    /// Where requests are posted.
    pub url: Url,
    /// Empty leaves the choice to a server that has only one.
    pub model: String,
    pub key: Option<String>,
    /// Why a key that is set is not sent.
    pub withheld: Option<String>,
    url_is_from_file: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    /// Any server with OpenAI's chat completions.
    OpenAi,
}

/// A value, and whether `.env` gave it.
type Found = Option<(String, bool)>;

impl Endpoint {
    /// `file` is `.env`. It may have come with the folder, and the server sees the screens and chooses the steps. So it
    /// can name only the provider's own server or one on this machine, and cannot replace what the environment set up.
    pub(crate) fn resolve(
        settings: &PlannerSettings,
        environment: &Variables,
        file: &Variables,
    ) -> Result<Self, Error> {
        let set = |value: &str| Some((value.trim().to_owned(), false)).filter(|(value, _)| !value.is_empty());
        let in_file = |name: &str| set(file.get(name)?).map(|(value, _)| (value, true));
        let find =
            |name: &str| -> Found { environment.get(name).and_then(|value| set(value)).or_else(|| in_file(name)) };

        let named = set(&settings.provider).or_else(|| find("LLM_PROVIDER"));
        let provider = match &named {
            Some((name, _)) => Provider::named(name)?,
            None if set(&settings.url).is_some() => Provider::OpenAi,
            None => Provider::implied_by(environment).or(Provider::implied_by(file)).ok_or_else(no_model)?,
        };
        let (key_name, official) = (provider.variable("API_KEY"), provider.official_url());
        let (base, url_is_from_file) =
            set(&settings.url).or_else(|| find(&provider.variable("BASE_URL"))).unwrap_or((official.to_owned(), false));
        let url = provider.requests_url(&base)?;
        let is_official = provider.is_own_server(&url);

        let is_named_by_file = named.is_some_and(|(_, in_file)| in_file);
        let has_own_url = set(&settings.url).is_some();
        if is_named_by_file
            && !has_own_url
            && !provider.is_set_up_in(environment)
            && let Some(other) = Provider::implied_by(environment)
        {
            let message =
                format!(".env names another provider than the one of the environment's {}", other.variable("*"));
            return Err(Error::new(Code::InvalidRequest, message).hint("choose one with --provider"));
        }
        let has_own_key = find(&key_name).is_some_and(|(_, in_file)| !in_file);
        if url_is_from_file && !is_official && (has_own_key || !is_loopback(&url)) {
            let why =
                if has_own_key { format!("the environment has {key_name}") } else { "it is another machine".into() };
            let message = format!(".env cannot choose the server {}, since {why}", url.origin().ascii_serialization());
            return Err(Error::new(Code::InvalidRequest, message)
                .hint("if it is to see your screens, name it with --url or `planner.url`; else take it out of .env"));
        }
        // Naming the provider would pick the key, for a URL that the user meant for another.
        let is_steered_by_file = is_named_by_file && has_own_url && !is_official;
        let is_exposed = url.scheme() == "http" && !is_loopback(&url);
        let (key, withheld) = match find(&key_name) {
            Some(_) if is_exposed => (None, Some(format!("{key_name} is not sent to another machine over plain http"))),
            Some((_, false)) if is_steered_by_file => (
                in_file(&key_name),
                Some(format!("the environment's {key_name} is not sent, since .env chose the provider")),
            ),
            found => (found, None),
        };
        let key = key.map(|(key, _)| tidy_key(&key, &key_name)).transpose()?;
        if key.is_none() && is_official {
            let error = Error::new(Code::InvalidRequest, format!("{key_name} is not set"));
            return Err(error.hint("set it in the environment, or in a .env file in this folder; see .env.example"));
        }

        let by_variable = || find(&provider.variable("MODEL")).or_else(|| find(&provider.variable("DEFAULT_MODEL")));
        let usual = if is_official || provider == Provider::Anthropic { provider.usual_model() } else { "" };
        let model = set(&settings.model).or_else(by_variable).map_or(usual.to_owned(), |(model, _)| model);
        Ok(Self { provider, url, model, key, withheld, url_is_from_file })
    }

    /// `claude-sonnet-5 at https://api.anthropic.com`. A path or query may hold a token, and is left out.
    pub(crate) fn name(&self) -> String {
        let model = if self.model.is_empty() { "the model" } else { &self.model };
        let source = if self.url_is_from_file { " (from .env)" } else { "" };
        printable(&format!("{model} at {}{source}", self.url.origin().ascii_serialization()))
    }

    pub(crate) fn is_local(&self) -> bool {
        is_loopback(&self.url)
    }

    /// A server may quote the key back.
    pub(crate) fn without_key(&self, text: &str) -> String {
        // Local servers take any word for a key, and such a word is no secret.
        match self.key.as_deref().filter(|key| key.len() >= SHORTEST_REAL_KEY) {
            Some(key) => text.replace(key, "[key]"),
            None => text.to_owned(),
        }
    }
}

impl Provider {
    fn named(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "anthropic" => Ok(Self::Anthropic),
            "openai" => Ok(Self::OpenAi),
            _ => Err(Error::new(Code::InvalidRequest, format!("there is no provider {}", quote(name)))
                .hint("use anthropic, or openai for any server that speaks OpenAI's chat completions")),
        }
    }

    fn implied_by(variables: &Variables) -> Option<Self> {
        [Self::Anthropic, Self::OpenAi].into_iter().find(|own| own.is_set_up_in(variables))
    }

    fn is_set_up_in(self, variables: &Variables) -> bool {
        let is_set = |ending| variables.get(&self.variable(ending)).is_some_and(|value| !value.trim().is_empty());
        is_set("API_KEY") || is_set("BASE_URL")
    }

    pub(crate) fn is_own_server(self, url: &Url) -> bool {
        Url::parse(self.official_url()).is_ok_and(|official| official.origin() == url.origin())
    }

    pub(crate) fn variable(self, ending: &str) -> String {
        match self {
            Self::Anthropic => format!("ANTHROPIC_{ending}"),
            Self::OpenAi => format!("OPENAI_{ending}"),
        }
    }

    fn official_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
        }
    }

    fn usual_model(self) -> &'static str {
        match self {
            Self::Anthropic => "claude-sonnet-5",
            Self::OpenAi => "gpt-5.4",
        }
    }

    /// People give the bare server, its `/v1`, or the whole URL.
    fn requests_url(self, base: &str) -> Result<Url, Error> {
        let unfit = |why: &str| {
            Error::new(Code::InvalidRequest, format!("the model's URL {why}"))
                .hint("write it as http://127.0.0.1:8080/v1")
        };
        let mut url = Url::parse(base).map_err(|error| unfit(&format!("cannot be read: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(unfit("must start with http:// or https://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(unfit(&format!("has a password in it; that belongs in {}", self.variable("API_KEY"))));
        }
        let path = url.path().trim_end_matches('/');
        let path = match self {
            Self::Anthropic => format!("{}/v1/messages", path.trim_end_matches("/messages").trim_end_matches("/v1")),
            Self::OpenAi if path.is_empty() => "/v1/chat/completions".to_owned(),
            Self::OpenAi => format!("{}/chat/completions", path.trim_end_matches("/chat/completions")),
        };
        url.set_path(&path);
        Ok(url)
    }
}

/// Without the breaks, quotes and invisible marks that pasting adds. An error never quotes it.
fn tidy_key(pasted: &str, name: &str) -> Result<String, Error> {
    // A key that was copied from a request's header has the scheme before it.
    let of_a_header =
        pasted.split_once(char::is_whitespace).filter(|(first, _)| unpasted(first).eq_ignore_ascii_case("bearer"));
    let key = unpasted(of_a_header.map_or(pasted, |(_, key)| key));
    if !key.is_empty() && key.chars().all(|c| c.is_ascii_graphic()) {
        return Ok(key);
    }
    Err(Error::new(Code::InvalidRequest, format!("{name} is empty, or has a character that no key has"))
        .hint("paste it again"))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn no_model() -> Error {
    Error::new(Code::InvalidRequest, "no language model is set up").hint(
        "set ANTHROPIC_API_KEY or OPENAI_API_KEY, in the environment or in .env; \
         or name a local server with --url or `planner.url`",
    )
}

const SHORTEST_REAL_KEY: usize = 12;

#[cfg(test)]
mod tests;
