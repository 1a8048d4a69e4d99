//! Maestro's flows, read into plans. Nothing outside this module knows how they are written.
//!
//! `args` checks a command's arguments, `commands` and `blocks` turn commands into steps, `query` reads selectors, and
//! `text` deals with `${...}` and variables. `workspace` chooses the flows of a folder.

mod args;
mod blocks;
mod commands;
mod query;
mod remarks;
mod text;
pub mod workspace;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::json;
use tapproof_plan::{Build, EvidenceLevel, Plan, flow::Flow, script::Sandbox};
use tapproof_screen::mask::marker;
use tapproof_types::device::Platform;

pub(crate) use self::commands::NO_SUCH_KEY;
use self::text::{Env, Variable};
use crate::{
    FaultKind, File, Files, Options, PlanError,
    code::Checker,
    parse,
    tree::{Data, Node, Origin, Read},
    vars::literal,
    walk::{Context, Reader},
};

/// What a flow's header says of it.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub name: String,
    pub tags: Vec<String>,
    pub properties: Vec<(String, String)>,
    pub is_web: bool,
}

/// The two documents of one file.
struct FlowFile {
    header: Node,
    commands: Node,
}

/// What lasts for the reading of one flow with all that it calls.
struct FlowReader<'r> {
    reader: &'r Reader<'r>,
    platform: Platform,
    /// For the expressions whose value is known before the flow runs.
    sandbox: RefCell<Sandbox>,
    found: RefCell<Found>,
}

#[derive(Default)]
struct Found {
    /// How many variables the loader has made up.
    variables: usize,
    /// The names that scripts use. A function that one leaves in `output` may use them at any later time.
    script_names: BTreeSet<String>,
    /// The secrets that code is given.
    secrets: BTreeSet<String>,
    records: bool,
}

/// What a command takes from the place where it stands.
#[derive(Clone)]
struct Place<'c> {
    plan: &'c Context,
    env: Env,
    /// The `appId` or `url` of its file.
    app: Node,
    depth: usize,
}

/// Whether a text is laid out as a flow: a header, `---` and a list.
pub(crate) fn is_flow(text: &str) -> bool {
    static LAYOUT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^[^#\s-](?s:.*?)^---.*\n(?:[ \t]*(?:#.*)?\n)*[ \t]*(?:-\s|\[)").expect("a valid regex")
    });
    LAYOUT.is_match(text)
}

/// A flow's header. Its commands are not read.
pub fn about(name: &str, bytes: &[u8], options: &Options) -> Result<About, PlanError> {
    FlowFile::parse(name, bytes, &parse::Room::new(options.limits))?.about()
}

/// Reads a file that must be a flow.
pub fn load(name: &str, bytes: &[u8], options: &Options, files: &dyn Files) -> Result<Plan, PlanError> {
    let checker = Checker::default();
    let reader = Reader::new(options, files, &checker);
    FlowFile::parse(name, bytes, &reader.room)?.plan(&reader)
}

/// Checks a flow, or commands with no header, and opens none of the files that it names.
pub fn check_syntax(name: &str, bytes: &[u8]) -> Result<(), PlanError> {
    let (options, checker) = (Options { platform: Some(Platform::Android), ..Options::default() }, Checker::default());
    let reader = Reader::new(&options, &AnyFiles, &checker);
    let documents = parse::documents(name, bytes, &reader.room)?;
    let file = match &documents[..] {
        [commands] if commands.get("appId").or(commands.get("url")).is_none() && !commands.is_null() => FlowFile {
            header: parse::value(Origin::Value, &json!({"appId": "app"}), &reader.room)?,
            commands: Node { data: Data::List(commands.items().into()), ..commands.clone() },
        },
        _ => FlowFile::of(documents)?,
    };
    file.plan(&reader).map(drop)
}

impl FlowFile {
    fn parse(name: &str, bytes: &[u8], room: &parse::Room) -> Read<Self> {
        Self::of(parse::documents(name, bytes, room)?)
    }

    /// There is at least one document.
    fn of(documents: Vec<Node>) -> Read<Self> {
        let (header, shape) =
            (documents[0].clone(), "a flow is a header with `appId` or `url`, a line `---`, and commands");
        if args::field(&header, "url").or(args::field(&header, "appId")).is_none() {
            return Err(header.error("the flow's header names no `appId` or `url`").hint(shape));
        }
        let commands = documents.get(1).ok_or_else(|| header.error("the flow has no commands").hint(shape))?.clone();
        Ok(Self { header, commands })
    }

    fn app(&self) -> &Node {
        args::field(&self.header, "url").or(args::field(&self.header, "appId")).unwrap_or(&self.header)
    }

    fn stem(&self) -> String {
        let file = self.header.place.file().map(Path::new);
        file.and_then(Path::file_stem).unwrap_or_default().to_string_lossy().into_owned()
    }

    fn about(&self) -> Read<About> {
        let field = |name| args::field(&self.header, name);
        let tags = field("tags").map(args::list).transpose()?.unwrap_or_default();
        let is_url = |app: &str| app.starts_with("http://") || app.starts_with("https://");
        Ok(About {
            name: field("name").map(args::text).transpose()?.unwrap_or_else(|| self.stem()),
            tags: tags.iter().map(args::text).collect::<Read<_>>()?,
            properties: (args::entries(&self.header, "properties")?.into_iter())
                .map(|(name, value)| Ok((name, args::text(value)?)))
                .collect::<Read<_>>()?,
            is_web: field("url").is_some() || self.app().text().is_some_and(is_url),
        })
    }

    fn plan(&self, reader: &Reader<'_>) -> Read<Plan> {
        let (about, options) = (self.about()?, reader.options);
        if let Some(engine) = args::field(&self.header, "jsEngine").filter(|own| own.text() == Some("rhino")) {
            return Err(engine.error("the JavaScript engine `rhino` is gone from Maestro").hint("delete this line"));
        }
        let ours = args::field(&self.header, OUR_KEY).cloned().unwrap_or_else(|| self.header.with_pairs([]));
        let named = ours.get("platform").and_then(|own| own.text()?.parse().ok());
        let Some(platform) = about.is_web.then_some(Platform::Web).or(options.platform).or(named) else {
            let error =
                self.app().error("the flow is for Android or iOS, and neither is chosen").hint("pass --platform");
            return Err(error.of_kind(FaultKind::NeedsPlatform(vec![Platform::Android, Platform::Ios])));
        };
        let mut defaults =
            json!({"goal": literal(&about.name), "budgets": {"max_steps": 10_000, "max_duration_ms": 3_600_000}});
        if about.is_web {
            defaults["viewport"] = options.viewport.as_deref().unwrap_or(VIEWPORT).into();
        }
        let defaults = parse::value(Origin::Value, &defaults, &reader.room)?;
        let root = self.root(&ours, &defaults, platform, &reader.room)?;

        let options = Options { platform: Some(platform), ..options.clone() };
        let reader = Reader::new(&options, reader.files, reader.checker);
        let flow =
            FlowReader { reader: &reader, platform, sandbox: Sandbox::new("", true).into(), found: RefCell::default() };
        let mut plan = reader.plan_with(&root, None, &[], &|plan, cx| flow.read(self, plan, cx))?;
        plan.tags.extend(about.tags);
        Ok(plan)
    }

    /// The plan's own keys: those under `tapproof` in the header, over the defaults of a flow.
    fn root(&self, ours: &Node, defaults: &Node, platform: Platform, room: &parse::Room) -> Read<Node> {
        let mut pairs = ours.pairs().ok_or_else(|| ours.not("keys of a plan"))?.to_vec();
        if let Some(pair) =
            pairs.iter().find(|pair| ["steps", "setup", "teardown", "data", "vars"].contains(&&*pair.key))
        {
            return Err(pair.place.error(format!("a flow has its own form of `{}`", pair.key)));
        }
        if let Some(devices) =
            pairs.iter_mut().find(|pair| &*pair.key == "devices" && pair.value.get(OWN_DEVICE).is_none())
        {
            let own = parse::value(Origin::Value, &json!({"platform": platform}), room)?.under(OWN_DEVICE);
            devices.value =
                devices.value.with_pairs(devices.value.pairs().unwrap_or_default().iter().cloned().chain([own]));
        }
        pairs.extend(defaults.pairs().unwrap_or_default().iter().filter(|pair| ours.get(&pair.key).is_none()).cloned());
        Ok(self.header.with_pairs(pairs))
    }
}

impl FlowReader<'_> {
    fn read(&self, file: &FlowFile, plan: &mut Plan, cx: &Context) -> Read<()> {
        self.remark_on_header(&file.header);
        let options = self.reader.options;
        let cx = &Context { device: (!cx.devices.is_empty()).then(|| OWN_DEVICE.to_owned()), ..cx.clone() };
        let mut given = BTreeMap::from(FIRST_SHARD.map(|(name, value)| (name.to_owned(), value.to_owned())));
        given.extend(options.secrets.iter().map(|name| (name.clone(), marker(&format!("secret.{name}")))));
        given.extend(options.flow_vars.clone().into_iter().chain(options.vars.clone()));
        given.insert("MAESTRO_FILENAME".to_owned(), file.stem());
        let env =
            given.into_iter().map(|(name, value)| (name, Variable::Known(value))).collect::<BTreeMap<_, _>>().into();
        let mut place = Place { plan: cx, env, app: file.app().clone(), depth: 0 };

        let has_start = args::field(&file.header, "onFlowStart").is_some() || !plan.setup.is_empty();
        let first = if has_start { &mut plan.setup } else { &mut plan.steps };
        place.env = self.define(&file.header, &place, first)?;
        self.hook(file, "onFlowStart", &place, first)?;
        self.commands(&file.commands, &place, &mut plan.steps)?;
        let closing = Context { in_teardown: true, ..cx.clone() };
        self.hook(file, "onFlowComplete", &Place { plan: &closing, ..place.clone() }, &mut plan.teardown)?;

        if plan.devices.is_empty() && plan.app_id.is_none() {
            plan.app_id = self.known_text(file.app(), &place)?.and_then(|app| literal(&app).parse().ok());
        }
        let Found { secrets, records, .. } = self.found.take();
        plan.flow = Some(Flow {
            continues: false,
            secrets: secrets.iter().map(|name| format!("${{secret.{name}}}")).collect(),
        });
        if records && plan.redact.is_empty() && tapproof_plan::secret::Secrets::needed_by(plan).is_empty() {
            plan.evidence = EvidenceLevel::Video;
        }
        Ok(())
    }
}

/// Has every file that it is asked for.
struct AnyFiles;

impl Files for AnyFiles {
    fn read(&self, _: Option<&str>, path: &str) -> Result<File, String> {
        Ok(File { name: format!("any/{path}"), bytes: b"appId: app\n---\n[]".into() })
    }

    fn build(&self, _: Option<&str>, _: &[String]) -> Result<Build, String> {
        Err("no build is opened to check a flow's syntax".to_owned())
    }

    fn file(&self, _: Option<&str>, path: &str) -> Result<tapproof_plan::PlanFile, String> {
        Ok(tapproof_plan::PlanFile { path: path.to_owned(), digest: tapproof_types::ids::Digest::of(b""), bytes: 0 })
    }
}

/// The header's key for what only tapproof reads. Maestro passes over it.
const OUR_KEY: &str = "tapproof";
/// What the flow's own device is called, where its header names others.
pub const OWN_DEVICE: &str = "main";
/// What Maestro's window of 1024x768 leaves for the page.
const VIEWPORT: &str = "1024x625";
const FIRST_SHARD: [(&str, &str); 2] = [("MAESTRO_SHARD_ID", "1"), ("MAESTRO_SHARD_INDEX", "0")];
