//! Operating the dialog or permission prompt that lies over the page, and setting permissions.

use std::collections::BTreeMap;

use serde_json::json;
use tapproof_driver::{Primitive, Undelivered};
use tapproof_plan::{Answer, Key};
use tapproof_types::error::Code;

use crate::{
    cdp::Fault,
    navigate::web_address,
    page::Pages,
    prompt::{Prompt, Question},
    state::State,
};

/// `None` for a primitive that has nothing to do with what is on the screen.
pub(super) async fn operate(pages: &Pages, prompt: &Prompt, primitive: &Primitive) -> Option<Result<(), Undelivered>> {
    let is_permission = matches!(prompt.question, Question::Permission { .. });
    let accept = match primitive {
        Primitive::Tap { point, key, .. } => {
            let element = prompt.element_at(pages.state().emulation.size, *point);
            match element.filter(|element| key.is_none() || element.key == *key).as_ref().map(Prompt::answer_of) {
                Some(Some(accept)) => accept,
                Some(None) => return Some(Ok(())),
                None => return Some(Err(in_the_way())),
            }
        }
        Primitive::AnswerPrompt { answer } if is_permission => *answer == Answer::Allow,
        Primitive::Press { key: Key::Enter | Key::Action } if !is_permission => true,
        Primitive::Press { key: Key::Escape | Key::Back } => false,
        Primitive::Type { text } => return Some(edit(pages, |entry| entry.push_str(text))),
        Primitive::Clear { .. } => return Some(edit(pages, String::clear)),
        Primitive::Press { key: Key::Delete } => return Some(edit(pages, |entry| _ = entry.pop())),
        Primitive::Press { .. }
        | Primitive::Chord { .. }
        | Primitive::Click { .. }
        | Primitive::Hover { .. }
        | Primitive::Wheel { .. }
        | Primitive::Swipe { .. }
        | Primitive::Drag { .. }
        | Primitive::Scroll { .. }
        | Primitive::ScrollIntoView { .. }
        | Primitive::ScrollThrough { .. }
        | Primitive::ChooseFiles { .. }
        | Primitive::Pinch { .. }
        | Primitive::Select { .. } => return Some(Err(in_the_way())),
        Primitive::OpenUrl { .. } if !is_permission => return Some(Err(in_the_way())),
        _ => return None,
    };
    Some(answer(pages, prompt, accept).await)
}

async fn answer(pages: &Pages, prompt: &Prompt, accept: bool) -> Result<(), Undelivered> {
    let tab = pages.front()?;
    if let Question::Permission { name, .. } = prompt.question {
        // A frame asks in the name of the page around it.
        return set_permission(pages, &tab.url, name, accept).await;
    }
    let params = json!({"accept": accept, "promptText": prompt.entry.as_deref().unwrap_or_default()});
    pages.call(&prompt.session, "Page.handleJavaScriptDialog", params).await.map_err(Fault::undelivered)?;
    let is_closed = |state: &State| state.prompts.iter().all(|open| open.serial != prompt.serial);
    pages.until(pages.timeout, is_closed).await;
    let world = pages.state().world(&tab.id);
    match world {
        Some(world) => pages.flush(&tab, &world).await,
        None => Ok(()),
    }
}

/// `all` stands for each of the usual ones that is not named.
pub(crate) async fn set_permissions(
    pages: &Pages,
    url: &str,
    wanted: &BTreeMap<String, bool>,
) -> Result<(), Undelivered> {
    let usual = ["location", "camera", "microphone", "notifications", "clipboard"];
    let all = wanted.get("all").into_iter().flat_map(|granted| usual.map(|name| (name, granted)));
    let named = wanted.iter().filter(|(name, _)| *name != "all").map(|(name, granted)| (name.as_str(), granted));
    for (name, granted) in Vec::from_iter(all.chain(named)) {
        set_permission(pages, url, name, *granted).await?;
    }
    Ok(())
}

/// Also lets the requests that were waiting for this permission go on to the browser.
pub(super) async fn set_permission(
    pages: &Pages,
    url: &str,
    permission: &str,
    granted: bool,
) -> Result<(), Undelivered> {
    let name = match permission {
        "location" => "geolocation",
        "clipboard" => "clipboard-read",
        other => other,
    };
    let origin = web_address(url)?.origin();
    let params = json!({
        "permission": {"name": name}, "setting": if granted { "granted" } else { "denied" },
        "origin": origin.ascii_serialization(), "browserContextId": pages.state().context,
    });
    pages.browser("Browser.setPermission", params).await.map_err(|fault| match fault {
        Fault::Refused(why) => {
            Undelivered::refused(Code::ActionFailed, format!("cannot set the permission {permission:?}: {why}"))
        }
        other => other.unknown(),
    })?;
    let mut askers = Vec::new();
    pages.state.send_modify(|state| {
        let is_in_front =
            state.front().is_some_and(|tab| web_address(&tab.url).is_ok_and(|url| url.origin() == origin));
        state.prompts.retain(|prompt| match &prompt.question {
            Question::Permission { name: asked, world } if is_in_front && *asked == name => {
                askers.push(world.clone());
                false
            }
            _ => true,
        });
    });
    // A document that has gone meanwhile needs no answer.
    futures_util::future::join_all(askers.iter().map(|world| pages.run(world, "answered", json!([name])))).await;
    Ok(())
}

fn edit(pages: &Pages, change: impl FnOnce(&mut String)) -> Result<(), Undelivered> {
    let has_field = pages.state.send_if_modified(|state| {
        state.prompts.first_mut().and_then(|prompt| prompt.entry.as_mut()).map(change).is_some()
    });
    if has_field { Ok(()) } else { Err(in_the_way()) }
}

fn in_the_way() -> Undelivered {
    Undelivered::refused(Code::StaleObservation, "a dialog lies over the page")
}
