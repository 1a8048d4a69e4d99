//! The plan as a whole: its top-level keys, the caller's options laid over them, and the checks that need all of it.

use std::{collections::BTreeMap, rc::Rc};

use serde_json::{Value, json};
use tapproof_plan::{Criterion, DeviceRequest, EvidenceLevel, Plan, secret::Secrets, template};
use tapproof_screen::selector::ALL_PATTERNS_BYTES;
use tapproof_types::{device::Platform, url_password::hide_passwords};

use super::{
    FaultKind,
    form::Form,
    parse,
    rows::{self, Row},
    scalar,
    steps::without_extensions,
    tree::{Data, Node, Origin, Read, short},
    vars::{Scope, literal},
    vocabulary::{BUDGETS, DEVICE, Field, Kind, PLAN},
    walk::{Context, Reader, typed},
};

impl Reader<'_> {
    /// One plan, or one for each row of its `data`.
    pub(super) fn plans(&self, root: &Node, default_goal: Option<&str>) -> Read<Vec<Plan>> {
        let Some(data) = root.get("data").filter(|data| !data.is_null()) else {
            return Ok(vec![self.plan(root, default_goal, &[])?]);
        };
        let vars = root.get("vars").filter(|vars| !vars.is_null());
        let cx = Context {
            scope: Scope::of_plan(&self.options.vars, &[], vars)?,
            platform: self.options.platform,
            ..Context::default()
        };
        let rows = self.rows(data, &cx)?;
        if rows.iter().flatten().any(|(_, cell)| cell.contains("${secret.") || cell.contains("${totp.")) {
            let error = data.error("`data` cannot hold a secret, since a variable's value stays text");
            return Err(error.hint("write the secret where it is typed, under an `if` where it differs by row"));
        }
        let of_row = |(row, label): (&Row, String)| {
            let plan = Reader::new(self.options, self.files, self.checker).plan(root, default_goal, row);
            let plan = plan.map_err(|error| error.in_row(&label))?;
            Ok(Plan { goal: hide_passwords(&format!("{} [{label}]", plan.goal)).into_owned(), ..plan })
        };
        let (mut plans, mut bytes) = (Vec::<Plan>::new(), 0);
        for plan in rows.iter().zip(rows::labels(&rows)).map(of_row) {
            plans.push(plan?);
            bytes += plans.last().map_or(0, |plan| json!(plan).to_string().len());
            if bytes > ALL_ROWS * self.options.limits.plan_bytes {
                return Err(data.error(format!("its plans together are over {ALL_ROWS} times limits.plan_bytes")));
            }
        }
        Ok(plans)
    }

    fn plan(&self, root: &Node, default_goal: Option<&str>, row: &[(String, String)]) -> Read<Plan> {
        self.plan_with(root, default_goal, row, &|_, _| Ok(()))
    }

    /// `add_steps` gives the steps that are written in another language.
    pub(super) fn plan_with(
        &self,
        root: &Node,
        default_goal: Option<&str>,
        row: &[(String, String)],
        add_steps: &dyn Fn(&mut Plan, &Context) -> Read<()>,
    ) -> Read<Plan> {
        if matches!(root.data, Data::List(_)) {
            let error = root.not("a plan").hint("a list of steps goes under `steps:`, or is run by an `include`");
            return Err(error.of_kind(FaultKind::Fragment));
        }
        self.documents.borrow_mut().push(root.clone());
        let mut form = Form::record("a plan", PLAN, &without_extensions(root))?;
        self.lay_options_over(&mut form)?;
        let scope = Scope::of_plan(&self.options.vars, row, form.take("vars").as_ref())?;
        form.take("data");
        let mut cx = Context { scope, ..Context::default() };
        cx.platform = self.platform_of(&form, &cx)?;
        if let Some(devices) = form.take("devices") {
            cx.devices = Rc::new(self.devices(&devices, &mut form, &cx)?);
            let mut platforms = cx.devices.values().map(|request| request.platform);
            cx.platform = platforms.next().flatten().filter(|&first| platforms.all(|other| other == Some(first)));
        }
        let [setup, steps, criteria, teardown] =
            ["setup", "steps", "success_criteria", "teardown"].map(|key| form.take(key));

        let mut plan: Plan = typed(self.fields(&form, &cx)?, root)?;
        plan.devices = (*cx.devices).clone();
        plan.approved_risks.extend(&self.options.approved_risks);
        let labels: Vec<String> = self.read(Kind::Labels, &self.flag("--label", json!(self.options.labels))?, &cx)?;
        match plan.devices.is_empty() {
            true => plan.labels.extend(labels),
            false => plan.devices.values_mut().for_each(|request| request.labels.extend(labels.clone())),
        }
        let installs = self.installs(&plan)?;
        cx.max_steps = plan.budgets.max_steps;
        // A build is installed before anything can launch it.
        let first = if setup.is_some() { &mut plan.setup } else { &mut plan.steps };
        for list in installs.into_iter().chain(setup) {
            self.steps(&list, &cx, first)?;
        }
        add_steps(&mut plan, &cx)?;
        for list in steps.into_iter().chain(self.snippets("--step", &self.options.steps)?) {
            self.steps(&list, &cx, &mut plan.steps)?;
        }
        for list in criteria.into_iter().chain(self.added_criteria()?) {
            plan.success_criteria.extend(self.criteria(&list, &cx)?);
        }
        plan.scope = self.take_scope();
        if let Some(list) = teardown {
            self.steps(&list, &Context { in_teardown: true, ..cx }, &mut plan.teardown)?;
        }
        self.regexes.check(ALL_PATTERNS_BYTES)?;
        check(&plan, &form)?;
        if plan.goal.is_empty() {
            plan.goal = default_goal.map_or_else(|| describe(&plan), str::to_owned);
        }
        plan.goal = hide_passwords(&plan.goal).into_owned();
        Ok(plan)
    }

    fn lay_options_over(&self, form: &mut Form) -> Read<()> {
        let options = self.options;
        self.replace(
            form,
            PLAN,
            [
                ("platform", "--platform", json!(options.platform)),
                ("device_id", "--device", json!(options.device)),
                ("goal", "--goal", json!(options.goal.as_deref().map(literal))),
                ("app_id", "--app", json!(options.app)),
                ("show_browser", "--show-browser", json!(options.show_browser.then_some(true))),
            ],
        )?;
        let written = form.take("budgets").unwrap_or_else(|| form.node.with_pairs([]));
        let mut budgets = Form::record("budgets", BUDGETS, &written)?;
        self.replace(
            &mut budgets,
            BUDGETS,
            [
                ("max_steps", "--max-steps", json!(options.max_steps)),
                ("max_duration_ms", "max_duration_ms", json!(options.max_duration_ms)),
                ("max_retries", "max_retries", json!(options.max_retries)),
            ],
        )?;
        put(
            form,
            PLAN,
            "budgets",
            written.with_pairs(budgets.given.iter().map(|(field, node)| node.under(field.name))),
        );
        Ok(())
    }

    fn replace<const N: usize>(
        &self,
        form: &mut Form,
        fields: &'static [Field],
        flags: [(&str, &'static str, Value); N],
    ) -> Read<()> {
        for (name, flag, value) in flags.into_iter().filter(|(_, _, value)| !value.is_null()) {
            put(form, fields, name, self.flag(flag, value)?);
        }
        Ok(())
    }

    fn platform_of(&self, form: &Form, cx: &Context) -> Read<Option<Platform>> {
        form.get("platform").map(|node| self.read(Kind::Word(Platform::WORDS), node, cx)).transpose()
    }

    /// The plan's own `platform`, `labels` and `app_id` move to each device that does not set them.
    fn devices(&self, node: &Node, plan: &mut Form, cx: &Context) -> Read<BTreeMap<String, DeviceRequest>> {
        if let Some(node) = plan.take("device_id") {
            return Err(node
                .error("one device cannot be chosen for a plan with `devices`")
                .hint("set `device_id` on each of them"));
        }
        let shared: Vec<_> = DEVICE.iter().filter_map(|field| Some((field, plan.take(field.name)?))).collect();
        let pairs =
            node.pairs().filter(|pairs| !pairs.is_empty()).ok_or_else(|| node.not("names, each with its device"))?;
        let mut devices = BTreeMap::<String, DeviceRequest>::new();
        for pair in pairs {
            if !template::is_name(&pair.key) {
                return Err(pair.place.error(format!(
                    "expected {}, found `{}`",
                    scalar::wanted(Kind::Name),
                    short(&pair.key)
                )));
            }
            let mut form = Form::record("a device", DEVICE, &pair.value)?;
            let lacking: Vec<_> = shared.iter().filter(|(field, _)| form.get(field.name).is_none()).cloned().collect();
            form.given.extend(lacking);
            let cx =
                Context { device: Some(pair.key.to_string()), platform: self.platform_of(&form, cx)?, ..cx.clone() };
            let request: DeviceRequest = typed(self.fields(&form, &cx)?, &pair.value)?;
            if let Some((other, _)) =
                devices.iter().find(|(_, other)| other.device_id.is_some() && other.device_id == request.device_id)
            {
                return Err(form.error_at("device_id", format!("`{other}` is already this device")));
            }
            devices.insert(pair.key.to_string(), request);
        }
        Ok(devices)
    }

    /// Each of the caller's builds, on each device.
    fn installs(&self, plan: &Plan) -> Read<Vec<Node>> {
        let mut steps = Vec::new();
        for path in &self.options.install {
            for (device, _) in plan.device_requests() {
                steps.push(self.flag("--install", json!({"install_app": literal(path), "device": device}))?);
            }
        }
        Ok(steps)
    }

    fn added_criteria(&self) -> Read<Vec<Node>> {
        let texts =
            self.options.assert_text.iter().map(|text| self.flag("--assert-text", json!({"text_present": text})));
        self.snippets("--assert", &self.options.criteria)?.into_iter().map(Ok).chain(texts).collect()
    }

    fn snippets(&self, flag: &'static str, texts: &[String]) -> Read<Vec<Node>> {
        let parsed = texts.iter().map(|text| parse::text(Origin::Flag(flag), text, &self.room));
        parsed
            .map(|node| node.and_then(|node| if node.is_null() { Err(node.error("it is empty")) } else { Ok(node) }))
            .collect()
    }

    fn flag(&self, flag: &'static str, value: Value) -> Read<Node> {
        parse::value(Origin::Flag(flag), &value, &self.room)
    }
}

fn put(form: &mut Form, fields: &'static [Field], name: &str, node: Node) {
    form.take(name);
    form.given.extend(fields.iter().find(|field| field.name == name).map(|field| (field, node)));
}

fn check(plan: &Plan, form: &Form) -> Read<()> {
    if plan.steps.is_empty() && plan.success_criteria.is_empty() && plan.flow.is_none() {
        return Err(form
            .node
            .error("the plan has nothing to do")
            .hint("it needs `steps` or `success_criteria` for this platform"));
    }
    let shows_secrets = || Secrets::needed_on_devices(plan).len() > Secrets::only_in_urls(plan).len();
    if plan.evidence == EvidenceLevel::Video && (!plan.redact.is_empty() || shows_secrets()) {
        let private = if plan.redact.is_empty() { "secrets" } else { "`redact`" };
        let error = form.error_at("evidence", format!("video cannot be masked, and the plan uses {private}"));
        return Err(error.hint("use `evidence: steps`"));
    }
    let is_hopeless = |criterion: &&Criterion| criterion.check.leaves().iter().all(|leaf| leaf.traits().is_absence);
    if let Some(criterion) = plan.criteria().find(is_hopeless).filter(|_| plan.vision) {
        let message = format!("{criterion} can never hold with `vision`, because reading pixels misses text");
        return Err(form.error_at("vision", message).hint("assert what is shown instead"));
    }
    Ok(())
}

/// A goal for a plan that has neither one nor a file.
fn describe(plan: &Plan) -> String {
    let criterion = plan.success_criteria.first().map(ToString::to_string);
    criterion
        .or_else(|| plan.steps.last().map(|step| tapproof_plan::password::hidden(step, false).to_string()))
        .unwrap_or_default()
}

/// How many times the limit of one plan those of all rows may take.
const ALL_ROWS: usize = 64;
