//! What a model may say, and the typed step that each saying becomes.
//!
//! The model names an element by its number and never writes a step itself, so there is nothing that it could say to
//! open a URL, launch an app or touch the criteria.

use serde_json::{Value, json};
use tapproof_loader::{NoFiles, Options, load_value};
use tapproof_plan::{Action, Plan, Step, secret::Secrets, template};
use tapproof_screen::{
    Tree,
    act::{self, Use, read_back::focused_field},
    mask::secret_marker,
    selector::{Selector, Target, suggest_in},
    text::quote,
};
use tapproof_types::{device::Capability, geometry::Direction};

use crate::{Offer, numbered::NumberedScreen};

pub(crate) enum Choice {
    Step(Box<Step>),
    Done,
    GiveUp,
}

/// What one device can do, and the secrets that may be typed on it.
pub(crate) struct Repertoire {
    capabilities: Vec<String>,
    offers: Vec<Offer>,
}

/// Its name, the capabilities of which it needs one, and how it is used.
type Verb = (&'static str, &'static [&'static str], &'static str);

const VERBS: &[Verb] = &[
    ("tap", &["tap"], "tap or click `element`"),
    ("double_tap", &["tap"], "the same, twice"),
    ("right_click", &["tap.button"], "open the menu of `element`"),
    ("long_press", &["long_press"], "hold `element`"),
    ("hover", &["hover"], "rest the pointer on `element`"),
    ("type", &["input_text"], "type `text` into the field `element`, which need not be tapped first"),
    ("replace_text", &["input_text"], "the same, after emptying the field"),
    ("press_key", &["press_key"], "press the key `text`"),
    ("scroll", &["scroll", "swipe"], "see more in the direction `text`: up, down, left or right"),
    ("scroll_to", &["scroll_to"], "bring `element`, or whatever has the whole text `text`, into view"),
    ("select", &["select"], "choose the option `text` in the picker or slider `element`"),
    ("drag", &["drag"], "drag `element` onto the element whose number is `text`"),
    ("hide_keyboard", &["hide_keyboard"], "put the keyboard away"),
    ("answer_prompt", &["system_dialog"], "answer a permission prompt with `text`: allow or deny"),
    ("wait", &[], "give a busy app a second"),
    ("done", &[], "the goal is reached and the criteria hold"),
    ("give_up", &[], "the goal cannot be reached"),
];

impl Repertoire {
    pub(crate) fn new(capabilities: Vec<Capability>, offers: Vec<Offer>) -> Self {
        let usable = capabilities.into_iter().filter(Capability::is_usable).map(|capability| capability.name);
        Self { capabilities: usable.collect(), offers }
    }

    /// For the model: a line for each action, then the keys and the secrets.
    pub(crate) fn describe(&self) -> String {
        let mut lines: Vec<String> = self.verbs().map(|(name, _, usage)| format!("- {name}: {usage}")).collect();
        let keys = self.capabilities.iter().filter_map(|name| name.strip_prefix("press_key."));
        let keys = keys.map(|key| if key == "keyboard" { "any character or chord such as ctrl+s" } else { key });
        lines.push(format!("Keys: {}.", keys.collect::<Vec<_>>().join(", ")));
        if !self.offers.is_empty() {
            let line = |offer: &Offer| format!("${{secret.{}}} into {}", offer.name, offer.place());
            let names: Vec<String> = self.offers.iter().map(line).collect();
            lines.push(format!("To type a secret, give its placeholder as `text`: {}.", names.join(", ")));
        }
        lines.join("\n")
    }

    pub(crate) fn schema(&self) -> Value {
        object(json!({
            "reason": {"type": "string"},
            "action": {"type": "string", "enum": self.verbs().map(|(name, ..)| name).collect::<Vec<_>>()},
            // Offered a null, small models take it whatever the action needs.
            "element": {"type": "integer"},
            "text": {"type": "string"},
        }))
    }

    /// An error is for the model, which may try again.
    pub(crate) fn read(&self, answer: &Value, numbered: &NumberedScreen) -> Result<Choice, String> {
        let known = ["reason", "action", "element", "text"];
        if let Some(key) =
            answer.as_object().into_iter().flat_map(|keys| keys.keys()).find(|key| !known.contains(&key.as_str()))
        {
            return Err(format!("a reply has no {}; the goal and the criteria are fixed", quote(key)));
        }
        let action = answer["action"].as_str().ok_or("the reply has no `action`")?;
        match self.verbs().find(|(name, ..)| *name == action) {
            None => Err(format!("there is no action {} here", quote(action))),
            Some(("done", ..)) => Ok(Choice::Done),
            Some(("give_up", ..)) => Ok(Choice::GiveUp),
            Some(_) => {
                let step = self.load(self.write(action, answer, numbered)?)?;
                Secrets::named_in(&step).iter().try_for_each(|name| self.check_secret(name, &step, numbered))?;
                Ok(Choice::Step(Box::new(step)))
            }
        }
    }

    /// The step, as a plan file would have it.
    fn write(&self, action: &str, answer: &Value, numbered: &NumberedScreen) -> Result<Value, String> {
        let tree = Tree::new(&numbered.screen);
        let given = || numbered.element(&answer["element"]);
        let element = || given()?.ok_or_else(|| format!("{action} needs an `element`"));
        let text = || match &answer["text"] {
            Value::String(text) if !text.is_empty() => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(format!("{action} needs a `text`")),
        };
        let target = |using| reachable(&tree, element()?, using);
        Ok(match action {
            "double_tap" => json!({"tap": {"target": target(Use::Tap)?, "times": 2}}),
            "right_click" => json!({"tap": {"target": target(Use::Tap)?, "button": "right"}}),
            // The focus would move in mid-text, to a control that policy has not seen.
            "type" | "replace_text" if text()?.contains('\t') => return Err("use press_key for tab".to_owned()),
            "type" | "replace_text" => {
                let mut step = json!({"text": self.with_placeholders(text()?), "clear_existing": action != "type"});
                match (given()?, focused_field(&numbered.screen)) {
                    (Some(_), _) => step["target"] = json!(target(Use::Type)?),
                    // The focus may have moved by the time that a secret is typed, so its field is named.
                    (None, Some(field)) if !template::names(&step).is_empty() => {
                        step["target"] = json!(reachable(&tree, field, Use::Type)?);
                    }
                    (None, Some(_)) => {}
                    // A calculator takes keys and has no field.
                    (None, None) => step["read_back"] = false.into(),
                }
                json!({"input_text": step})
            }
            "press_key" => json!({"press_key": text()?}),
            "scroll" => {
                let direction: Direction = text()?.parse()?;
                let list = given()?.filter(|&index| tree.get(index).scroll.is_some());
                let (name, direction) =
                    if self.has("scroll") { ("scroll", direction) } else { ("swipe", direction.opposite()) };
                json!({name: {"direction": direction, "target": list.map(|index| lasting(&tree, index))}})
            }
            "scroll_to" => {
                let by_text = || text().map(|text| Selector::text(&text));
                json!({"scroll_to": {"target": given()?.map_or_else(by_text, |index| Ok(lasting(&tree, index)))?}})
            }
            "select" => json!({"select": {"target": target(Use::Tap)?, "value": text()?}}),
            "drag" => {
                let onto = numbered.element(&answer["text"])?.ok_or("drag needs an element's number as its `text`")?;
                json!({"drag": {"target": target(Use::Place)?, "to": reachable(&tree, onto, Use::Place)?}})
            }
            "hide_keyboard" => json!(action),
            "answer_prompt" => json!({"system_dialog": text()?}),
            "wait" => json!({"wait": WAIT_MS}),
            _ => json!({action: {"target": target(Use::Tap)?}}),
        })
    }

    /// Through the loader, so that it is checked as any plan's step is.
    fn load(&self, step: Value) -> Result<Step, String> {
        let step = load(json!({"steps": [step]}))?.steps.pop().ok_or("that is no step")?;
        match step.action.needs().iter().find(|need| !self.has(need)) {
            Some(need) => Err(format!("this device has no `{need}`")),
            None => Ok(step),
        }
    }

    fn check_secret(&self, name: &str, step: &Step, numbered: &NumberedScreen) -> Result<(), String> {
        let offers: Vec<&Offer> = self.offers.iter().filter(|offer| offer.name == name).collect();
        match &step.action {
            _ if offers.is_empty() => Err(format!("there is no secret {}", quote(name))),
            Action::InputText { target: Some(Target::Element(target)), .. }
                if offers.iter().any(|offer| offer.allows(target, &Tree::new(&numbered.screen))) =>
            {
                Ok(())
            }
            _ => Err(format!(
                "the secret {name} may be typed only into {}, unless the operator offers it as {name}=SELECTOR",
                offers.iter().map(|offer| offer.place()).collect::<Vec<_>>().join(" or ")
            )),
        }
    }

    /// A model that has seen a secret's marker may write that instead.
    fn with_placeholders(&self, text: String) -> String {
        let replace = |text: String, name: &String| text.replace(&secret_marker(name), &format!("${{secret.{name}}}"));
        self.offers.iter().map(|offer| &offer.name).fold(text, replace)
    }

    fn verbs(&self) -> impl Iterator<Item = Verb> {
        VERBS.iter().copied().filter(|(_, needs, _)| needs.is_empty() || needs.iter().any(|need| self.has(need)))
    }

    fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|own| own == capability)
    }
}

/// The schema of an object that has exactly these properties.
pub(crate) fn object(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().into_iter().flat_map(|keys| keys.keys()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(crate) fn load(plan: Value) -> Result<Plan, String> {
    load_value(&plan, &Options { refuses_code: true, ..Options::default() }, &NoFiles)
        .map_err(|error| error.cause.clone())
}

/// A selector for an element that could be acted on now. The node checks again; this saves waiting for it to give up.
fn reachable(tree: &Tree<'_>, index: usize, using: Use) -> Result<Selector, String> {
    let selector = lasting(tree, index);
    let filled = template::fill(&selector, |_| None).map_err(|error| error.to_string())?;
    act::aim_at(tree, &filled, using)
        .map_err(|miss| format!("{} cannot be used: {}", tree.describe(index), miss.brief()))?;
    Ok(selector)
}

/// The selector that the saved plan will have, so that what replays is what ran. A mere place among look-alikes may be
/// another element's by the time the model has answered, so there a ref is sent, which goes stale instead.
fn lasting(tree: &Tree<'_>, index: usize) -> Selector {
    match suggest_in(tree, index) {
        Selector { nth: Some(_), .. } => Selector { reference: tree.refs().get(index).cloned(), ..Selector::default() },
        named => named,
    }
}

const WAIT_MS: u64 = 1_000;
