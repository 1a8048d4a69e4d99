//! Opening, leaving and wiping pages: what launching and ending an app mean in a browser.

use std::{path::PathBuf, time::Duration};

use serde_json::json;
use tapproof_driver::{Undelivered, origins};
use tapproof_plan::Launch;
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};
use url::Url;

use crate::{
    cdp::{Fault, text},
    fence::Fence,
    load_error,
    page::Pages,
    saved_state,
    state::{State, Tab, app_of},
};

pub(crate) struct Navigator {
    pub(crate) fence: Fence,
    pub(crate) load_timeout: Duration,
    /// Where the files that pages get and give are kept.
    pub(crate) files: PathBuf,
}

impl Navigator {
    /// `state` is the content of the saved state that `options` names.
    pub(crate) async fn launch(
        &self,
        pages: &Pages,
        app: &AppId,
        options: &Launch,
        state: Option<String>,
        is_wiped: bool,
    ) -> Result<(), Undelivered> {
        let url = web_address(app.as_str())?;
        if !options.args.is_empty() || !options.env.is_empty() {
            return Err(Undelivered::refused(Code::UnsupportedAction, "a web page takes no `args` or `env`"));
        }
        let is_tag = |tag: &str| {
            tag.split('-').all(|part| (1..=8).contains(&part.len()) && part.chars().all(|c| c.is_ascii_alphanumeric()))
        };
        if let Some(locale) = options.locale.as_deref().filter(|locale| !is_tag(locale)) {
            return Err(Undelivered::refused(
                Code::InvalidRequest,
                format!("{locale:?} is not a language tag such as de-CH"),
            ));
        }
        if (options.clear_state || state.is_some()) && !is_wiped {
            self.wipe(pages).await.map_err(Fault::unknown)?;
        }
        crate::driver::answer::set_permissions(pages, url.as_str(), &options.permissions).await?;
        if options.resume && !options.clear_state && resume(pages, app) {
            return Ok(());
        }
        pages.state.send_modify(|state| {
            state.close_tabs(&pages.cdp, |_| true);
            state.emulation.locale.clone_from(&options.locale);
        });
        let tab = new_tab(pages).await.map_err(Undelivered::NotSent)?;
        if !options.extras.is_empty() {
            let (origin, extras) = (json!(url.origin().ascii_serialization()), json!(options.extras));
            let source = format!(
                "if (origin === {origin}) for (const [name, value] of Object.entries({extras})) globalThis[name] = String(value)"
            );
            let adding = pages.call(&tab.session, "Page.addScriptToEvaluateOnNewDocument", json!({"source": source}));
            adding.await.map_err(Fault::not_sent)?;
        }
        let Some(state) = state else { return self.open(pages, url.as_str()).await };
        let script = saved_state::restore(pages, &tab, &state).await.map_err(Undelivered::NotSent)?;
        self.load(pages, url, || saved_state::forget(pages, &tab, script)).await
    }

    /// Moves to a new browser context, which has no tabs, cookies, storage, caches, logins, files or permissions.
    pub(crate) async fn wipe(&self, pages: &Pages) -> Result<(), Fault> {
        let created = pages.browser("Target.createBrowserContext", json!({})).await?;
        let mut context = text(&created["browserContextId"]).to_owned();
        let downloads = json!({"behavior": "allowAndName", "browserContextId": context, "downloadPath": self.files, "eventsEnabled": true});
        pages.browser("Browser.setDownloadBehavior", downloads).await?;
        pages.state.send_modify(|state| {
            state.close_tabs(&pages.cdp, |_| true);
            std::mem::swap(&mut state.context, &mut context);
            (state.logins, state.files, state.emulation.has_logins, state.has_loaded) = Default::default();
        });
        if !context.is_empty() {
            pages.browser("Target.disposeBrowserContext", json!({"browserContextId": context})).await?;
        }
        // It is not there until a file has been.
        let _ = std::fs::remove_dir_all(&self.files);
        Ok(())
    }

    /// Loads the URL in the tab in front, or in a new one.
    pub(crate) async fn open(&self, pages: &Pages, url: &str) -> Result<(), Undelivered> {
        self.load(pages, web_address(url)?, || ()).await
    }

    /// `on_arrival` is called once the page has come, and before it has loaded.
    async fn load(&self, pages: &Pages, mut url: Url, on_arrival: impl FnOnce()) -> Result<(), Undelivered> {
        pages.state.send_modify(|state| {
            (state.logins.is_refused, state.has_loaded) = (false, true);
            if state.logins.take_from(&mut url) && !std::mem::replace(&mut state.emulation.has_logins, true) {
                state
                    .tabs
                    .iter()
                    .for_each(|tab| pages.cdp.post(&tab.session, "Fetch.enable", state.emulation.held_requests()));
            }
        });
        let tab = match pages.front() {
            Ok(tab) if tab.refusal.is_none() => tab,
            _ => new_tab(pages).await.map_err(Undelivered::NotSent)?,
        };
        let unreachable = |why: &str| {
            let why = match self.fence.take_failure().filter(|_| HIDING_ERRORS.iter().any(|own| why.contains(own))) {
                Some((place, error)) if origins::is_denial(&error) => {
                    let message = format!("a shared browser may not reach {place}, which is a private address");
                    let hint = "the node's owner can list the origin in `web.private_origins`";
                    return Undelivered::NotSent(Error::new(Code::PolicyDenied, message).hint(hint));
                }
                Some((place, error)) => format!("no connection to {place}: {error}"),
                None => why.to_owned(),
            };
            let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
            let (why, hint) = load_error::explain(&why);
            let is_wrong = why.contains(load_error::LOGIN_WANTED) && pages.state().logins.has(&url);
            let hint = if is_wrong { "check the name and the password in the URL" } else { hint };
            Undelivered::NotSent(Error::new(Code::AppNotFound, format!("cannot load {place}: {why}")).hint(hint))
        };
        self.fence.take_failure();
        let arrived = tokio::select! {
            arrived = pages.cdp.call(&tab.session, "Page.navigate", json!({"url": url.as_str()})) => arrived,
            has_dialog = pages.until(self.load_timeout, State::has_dialog) => {
                if has_dialog {
                    return Ok(());
                }
                pages.check_alive().await.map_err(Fault::unknown)?;
                pages.cdp.post(&tab.session, "Page.stopLoading", json!({}));
                return Err(unreachable(&format!("no answer within {:?}", self.load_timeout)));
            }
        };
        on_arrival();
        if pages.state().logins.is_refused {
            return Err(unreachable(load_error::LOGIN_WANTED));
        }
        if let Some(why) = arrived.map_err(Fault::undelivered)?["errorText"].as_str().filter(|why| !why.is_empty()) {
            return Err(unreachable(why));
        }
        // Scripts attach their handlers while the page loads, and a tap before that would be lost.
        let is_loaded = |state: &State| {
            state.frames.get(&tab.id).is_none_or(|frame| frame.navigating.is_none() && frame.loading.is_none())
        };
        pages.until(LOAD, |state| state.has_dialog() || is_loaded(state)).await;
        if pages.state().is_denied(&tab.id) {
            let message = format!(
                "a shared proxy may not reach {}, which is a private address",
                url.origin().ascii_serialization()
            );
            let hint = "the node's owner can list the origin in `proxy.private_origins`";
            return Err(Undelivered::NotSent(Error::new(Code::PolicyDenied, message).hint(hint)));
        }
        Ok(())
    }
}

/// Brings the app's tab to the front, if it has one.
fn resume(pages: &Pages, app: &AppId) -> bool {
    pages.state.send_if_modified(|state| {
        let Some(place) = state.tabs.iter().rposition(|tab| !tab.crashed && shows(tab, app)) else { return false };
        let tab = state.tabs.remove(place);
        pages.cdp.post(&tab.session, "Page.bringToFront", json!({}));
        state.tabs.push(tab);
        true
    })
}

pub(crate) fn terminate(pages: &Pages, app: &AppId) {
    pages.state.send_modify(|state| state.close_tabs(&pages.cdp, |tab| shows(tab, app)));
}

/// Goes back in the tab's history. At its start a tab that a page opened closes, as on a phone.
pub(crate) async fn back(pages: &Pages) -> Result<(), Undelivered> {
    let tab = pages.front()?;
    let history = pages.call(&tab.session, "Page.getNavigationHistory", json!({})).await.map_err(Fault::not_sent)?;
    let place = history["currentIndex"].as_u64().and_then(|place| usize::try_from(place).ok()?.checked_sub(1));
    let Some(entry) = place.map(|place| &history["entries"][place]).filter(|entry| entry["url"] != "about:blank")
    else {
        if pages.state().tabs.len() == 1 {
            return Err(Undelivered::refused(Code::ActionFailed, "there is no earlier page to go back to"));
        }
        pages.state.send_modify(|state| state.close_tabs(&pages.cdp, |other| other.id == tab.id));
        return Ok(());
    };
    let gone = pages.call(&tab.session, "Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await;
    gone.map(drop).map_err(Fault::undelivered)
}

/// A tab can be given a spare renderer that has died unnoticed. Its set-up is then lost, and whatever it loaded
/// later would run unwatched, so another takes its place.
async fn new_tab(pages: &Pages) -> Result<Tab, Error> {
    let mut why = String::new();
    for _ in 0..3 {
        let tab = blank_tab(pages).await.map_err(Fault::error)?;
        if !tab.crashed && tab.refusal.is_none() {
            return Ok(tab);
        }
        pages.state.send_modify(|state| {
            state.close_tabs(&pages.cdp, |other| other.id == tab.id);
            state.crashes.retain(|crash| !shows(&tab, &crash.app_id));
        });
        why = tab.refusal.unwrap_or_else(|| "its renderer crashed".to_owned());
    }
    Err(Error::new(Code::DeviceUnavailable, format!("a new tab could not be set up: {why}")))
}

/// As it is once its set-up has been answered, so that a page is a phone's from its first request.
async fn blank_tab(pages: &Pages) -> Result<Tab, Fault> {
    let params = json!({"url": "about:blank", "browserContextId": pages.state().context});
    let created = pages.browser("Target.createTarget", params).await?;
    let find = |state: &State| state.tabs.iter().find(|tab| tab.id == text(&created["targetId"])).cloned();
    pages.until(pages.timeout, |state| find(state).is_some()).await;
    let session = find(&pages.state()).ok_or(Fault::Gone)?.session;
    let answer = tokio::select! {
        answer = pages.call(&session, "Page.getFrameTree", json!({})) => answer.map(drop),
        true = pages.until(pages.load_timeout, |state| find(state).is_none_or(|tab| tab.crashed)) => Ok(()),
    };
    let tab = find(&pages.state()).ok_or(Fault::Gone)?;
    match answer {
        Err(Fault::Refused(why)) => Ok(Tab { refusal: tab.refusal.clone().or(Some(why)), ..tab }),
        answer => answer.map(|()| tab),
    }
}

fn shows(tab: &Tab, app: &AppId) -> bool {
    app_of(&tab.url).is_some_and(|shown| shown.is_same_app(app))
}

pub(crate) fn web_address(url: &str) -> Result<Url, Undelivered> {
    match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(url) => Err(Undelivered::refused(
            Code::PolicyDenied,
            format!("the browser opens only http and https, not `{}:`", url.scheme()),
        )),
        Err(_) => {
            Err(Undelivered::refused(Code::AppNotFound, format!("{url:?} is not a URL such as http://127.0.0.1:8080/")))
        }
    }
}

/// How long opening a page waits for its load. What is left after that is pending work.
const LOAD: Duration = Duration::from_secs(2);
/// What Chromium makes of a connection that the fence could not carry on.
const HIDING_ERRORS: [&str; 3] = ["ERR_SOCKS", "ERR_CONNECTION", "ERR_EMPTY_RESPONSE"];
