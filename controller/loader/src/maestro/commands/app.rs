//! The commands that start, stop and clear an app, or set something on its device.

use std::collections::BTreeMap;

use tapproof_plan::{Action, Extra, Launch, flow::FlowAction};
use tapproof_types::{device::Platform, ids::AppId};

use super::{Actions, Command, nothing};
use crate::{
    maestro::args,
    tree::{Data, Node, Read},
    walk::typed,
};

impl Command<'_> {
    pub(super) fn on_the_device(&mut self, name: &str) -> Read<Actions> {
        let (args, is_web) = (self.args, self.flow.platform == Platform::Web);
        let app = args.get("appId").or(args.get("url")).unwrap_or(&self.place.app);
        let shown = args::text(app)?;
        let on_phones = |action: Action| vec![if is_web { nothing("a browser has no such thing") } else { action }];
        Ok(match name {
            "launchApp" => return self.launch(app),
            "stopApp" => (on_phones(Action::TerminateApp { app_id: self.app(app)? }), format!("Stop {shown}")),
            "killApp" => (on_phones(Action::KillApp { app_id: self.app(app)? }), format!("Kill {shown}")),
            "clearState" => {
                let clear =
                    Action::LaunchApp(Launch { app_id: self.app(app)?, clear_state: true, ..Launch::default() });
                let stop = (!is_web).then_some(Action::TerminateApp { app_id: self.app(app)? });
                (std::iter::once(clear).chain(stop).collect(), format!("Clear state of {shown}"))
            }
            "clearKeychain" => {
                (vec![self.clear_keychain().unwrap_or(nothing("only iOS has a keychain"))], "Clear keychain".into())
            }
            "setPermissions" => {
                let (app_id, (permissions, mut actions)) =
                    (self.app(app)?, args.need("permissions").and_then(|_| self.permissions())?);
                let set = |(permission, granted)| Action::SetPermission { permission, granted, app_id: app_id.clone() };
                actions.extend(permissions.into_iter().map(set));
                (
                    if is_web || actions.is_empty() { vec![nothing("there is no permission to set")] } else { actions },
                    "Set permissions".into(),
                )
            }
            "openLink" => {
                let link = args.need("link")?;
                let is_bare =
                    is_web && self.flow.known_text(link, self.place)?.is_some_and(|link| !link.starts_with("http"));
                let url = format!("{}{}", if is_bare { "https://" } else { "" }, self.texts.of(link)?);
                (vec![Action::OpenUrl { url }], format!("Open {}", args::text(link)?))
            }
            "setLocation" => {
                let (latitude, longitude) = (args.need("latitude")?, args.need("longitude")?);
                let points = vec![[self.texts.of(latitude)?, self.texts.of(longitude)?]];
                let description = format!("Set location ({}, {})", args::text(latitude)?, args::text(longitude)?);
                (vec![Action::Flow(FlowAction::Travel { points, metres_a_second: WALKING })], description)
            }
            "travel" => {
                let points: Vec<[String; 2]> =
                    args::list(args.need("points")?)?.iter().map(position).collect::<Read<_>>()?;
                let speed = args.get("speed").map(|node| {
                    args::parsed(node)
                        .filter(|speed: &f64| speed.is_normal() && *speed > 0.0)
                        .ok_or_else(|| node.not("a speed"))
                });
                let path: Vec<String> = points.iter().map(|point| format!("({})", point.join(", "))).collect();
                let travel = FlowAction::Travel { points, metres_a_second: speed.transpose()?.unwrap_or(WALKING) };
                (vec![Action::Flow(travel)], format!("Travel path {}", path.join(", ")))
            }
            "setOrientation" => {
                let (node, written) = args.need("orientation").and_then(|node| Ok((node, args::text(node)?)))?;
                let word = written.to_lowercase().replace('_', "");
                if !written.contains("${")
                    && !["portrait", "landscapeleft", "landscaperight", "upsidedown"].contains(&word.as_str())
                {
                    return Err(node.not("PORTRAIT, LANDSCAPE_LEFT, LANDSCAPE_RIGHT or UPSIDE_DOWN"));
                }
                let turn = Action::Flow(FlowAction::Turn { orientation: self.texts.of(node)? });
                (on_phones(turn), format!("Set orientation {written}"))
            }
            "setDarkMode" | "setAirplaneMode" => {
                let (node, is_dark) = (args.need("value")?, name == "setDarkMode");
                let enabled = match args::text(node)? {
                    word if word.contains("enabled") => true,
                    word if word.contains("disabled") => false,
                    _ => return Err(node.not("enabled or disabled")),
                };
                let action =
                    if is_dark { Action::SetDarkMode { enabled } } else { Action::SetAirplaneMode { enabled } };
                (
                    vec![action],
                    format!(
                        "{} {} mode",
                        if enabled { "Enable" } else { "Disable" },
                        if is_dark { "dark" } else { "airplane" }
                    ),
                )
            }
            "addMedia" => {
                let list = args.need("files").and_then(|list| args::list(list).map(|_| list))?;
                let files: Vec<_> = typed(self.flow.reader.uploads(list, self.place.plan)?, list)?;
                let description = format!("Adding media files({}) to the device", files.len());
                (vec![Action::AddMedia { files }], description)
            }
            _ => return Err(args.node.error(format!("{name} is unsupported"))),
        })
    }

    fn app(&mut self, node: &Node) -> Read<Option<AppId>> {
        self.texts.as_a_word(node)?.parse().map(Some).map_err(|_| node.not("an app's id, or a URL"))
    }

    fn clear_keychain(&self) -> Option<Action> {
        (self.flow.platform == Platform::Ios).then_some(Action::ClearKeychain {})
    }

    fn launch(&mut self, app: &Node) -> Read<Actions> {
        let (args, is_web) = (self.args, self.flow.platform == Platform::Web);
        let (clear_state, stops) = (args.flag("clearState")?.unwrap_or(false), args.flag("stopApp")?.unwrap_or(true));
        let (mut permissions, mut actions) = self.permissions()?;
        if args.get("permissions").is_none() {
            permissions.insert("all".to_owned(), true);
        }
        actions.extend(args.flag("clearKeychain")?.filter(|&clears| clears).and_then(|_| self.clear_keychain()));
        let mut extras = BTreeMap::new();
        for (name, node) in args::entries(&args.map, "arguments")? {
            let plain = args::plain_flag(node).map(Extra::Bool).or(args::parsed(node).map(Extra::Integer));
            let plain = plain.or(args::parsed(node).filter(|number: &f64| number.is_finite()).map(Extra::Float));
            let plain = plain.filter(|_| matches!(node.data, Data::Scalar(_, false)));
            extras.insert(name, plain.map_or_else(|| self.texts.of(node).map(Extra::Text), Ok)?);
        }
        let launch = Launch { app_id: self.app(app)?, clear_state, extras, ..Launch::default() };
        let with = if clear_state { " with clear state" } else { "" };
        let description = format!("Launch app \"{}\"{with}", args::text(app)?);
        match is_web {
            // The tab stays, with its history and its session's storage.
            true if !clear_state && launch.extras.is_empty() => {
                actions = vec![Action::OpenUrl { url: self.texts.of(app)? }]
            }
            true => actions = vec![Action::LaunchApp(launch)],
            false => actions.push(Action::LaunchApp(Launch { resume: !stops && !clear_state, permissions, ..launch })),
        }
        Ok((actions, description))
    }

    /// Those that the platform can set, under its own names, and a note for each other.
    fn permissions(&self) -> Read<(BTreeMap<String, bool>, Vec<Action>)> {
        let (mut permissions, mut notes, is_ios) = (BTreeMap::new(), Vec::new(), self.flow.platform == Platform::Ios);
        for (name, node) in args::entries(&self.args.map, "permissions")? {
            let value = self.flow.known_text(node, self.place)?.unwrap_or_default().to_lowercase();
            let own = match (name.as_str(), value.as_str()) {
                ("location", "always") if is_ios => "location-always",
                ("medialibrary", _) if is_ios => "media-library",
                ("medialibrary" | "storage", _) => "photos",
                (name, _) => name,
            };
            let granted = match value.as_str() {
                "allow" | "always" | "inuse" | "limited" => Some(true),
                "deny" | "never" => Some(false),
                // Android asks again for what is revoked, and iOS for what has not been set.
                "unset" if is_ios => continue,
                "unset" => Some(false),
                _ => None,
            };
            let is_known = if is_ios { OF_IOS } else { OF_ANDROID }.split(' ').any(|known| known == own)
                || (!is_ios && own.contains('.'));
            match granted.filter(|_| is_known) {
                Some(granted) => _ = permissions.insert(own.to_owned(), granted),
                None => notes.push(nothing(&crate::vars::literal(&format!(
                    "the permission `{name}` cannot be set to `{value}` here"
                )))),
            }
        }
        Ok((permissions, notes))
    }
}

fn position(node: &Node) -> Read<[String; 2]> {
    let text = args::text(node)?;
    let sides =
        text.split_once(',').map(|(latitude, longitude)| [latitude, longitude].map(|side| side.trim().to_owned()));
    sides
        .filter(|sides| sides.iter().all(|side| side.parse::<f64>().is_ok()))
        .ok_or_else(|| node.not("a latitude, a comma and a longitude"))
}

/// In metres a second.
const WALKING: f64 = 4.0;
const OF_ANDROID: &str =
    "all bluetooth calendar camera contacts location microphone motion notifications phone photos sms";
const OF_IOS: &str =
    "all calendar contacts location location-always media-library microphone motion photos reminders siri";
