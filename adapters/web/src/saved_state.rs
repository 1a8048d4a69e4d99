//! What keeps a person logged in: every cookie, and the storage of the origin in front. It is JSON, and a secret.

use serde_json::{Value, json};
use tapproof_types::error::{Code, Error};

use crate::{
    cdp::{Fault, text},
    page::Pages,
    state::{Tab, WORLD_NAME},
};

pub(crate) async fn save(pages: &Pages) -> Result<String, Error> {
    let tab = pages.front().map_err(|why| why.into_error())?;
    let world = pages.world(&tab.id).await.map_err(Fault::error)?;
    let expression = format!("{STORAGE}.save()");
    let params = json!({"expression": expression, "uniqueContextId": world.unique_id, "awaitPromise": true});
    let storage = pages.ask(&world, "Runtime.evaluate", params).await.map_err(Fault::error)?;
    let unread = |_| Error::new(Code::ActionFailed, "the page's storage could not be read");
    let storage: serde_json::Map<String, Value> =
        serde_json::from_str(text(&storage["result"]["value"])).map_err(unread)?;
    let context = json!({"browserContextId": pages.state().context});
    let mut state = Value::Object(storage);
    state["cookies"] = pages.browser("Storage.getCookies", context).await.map_err(Fault::error)?["cookies"].take();
    Ok(state.to_string())
}

/// Readies a blank tab of a wiped browser. It gives the id of the script that fills the storage, for [`forget`].
pub(crate) async fn restore(pages: &Pages, tab: &Tab, state: &str) -> Result<Value, Error> {
    let damaged = || Error::new(Code::InvalidRequest, "the saved state is damaged").hint("save it again");
    let mut state: Value = serde_json::from_str(state).ok().filter(Value::is_object).ok_or_else(damaged)?;
    let mut cookies = state["cookies"].take();
    // One that lasts for a session has a time of expiry all the same, which is in the past.
    let lasting = cookies.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    lasting
        .filter(|cookie| cookie.get("session") == Some(&true.into()))
        .for_each(|cookie| drop(cookie.remove("expires")));
    let params = json!({"cookies": cookies, "browserContextId": pages.state().context});
    pages.browser("Storage.setCookies", params).await.map_err(|_| damaged())?;
    let script = json!({"source": format!("{STORAGE}.restore({state})"), "worldName": WORLD_NAME});
    pages.call(&tab.session, "Page.addScriptToEvaluateOnNewDocument", script).await.map_err(Fault::error)
}

/// The first page has its storage, and later ones must find it as that one left it.
pub(crate) fn forget(pages: &Pages, tab: &Tab, script: Value) {
    pages.cdp.post(&tab.session, "Page.removeScriptToEvaluateOnNewDocument", script);
}

const STORAGE: &str = include_str!("storage.js");
