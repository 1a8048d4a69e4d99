//! What a plan may do. The controller authorizes a whole plan and issues a [`Grant`]; the node checks that grant
//! and its owner's own [`Policy`] before each action.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tapproof_screen::text::may_have_words;
use tapproof_types::{
    device::DeviceKind,
    error::{Code, Error},
    ids::{AppId, Digest},
    words,
};

use crate::{Action, Destination, Launch, Plan, Step, template};

/// The `[policy]` table of the settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// App ids and origins, with `*` as a wildcard. Empty allows any.
    pub allowed_apps: Vec<String>,
    /// What `open_url` may open besides `http` and `https`.
    pub url_schemes: Vec<String>,
    /// The origins that an assistant's `http` steps may reach, with `*` as a wildcard. Empty allows none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub http_origins: Vec<String>,
    /// Acting on an element whose name has one of these words is an `external_side_effect`.
    pub risky_labels: Vec<String>,
    pub ui_mutation: Rule,
    /// This rule is always at least as strict as `approve`, whatever is written here.
    pub external_side_effect: Rule,
    pub privileged: Rule,
}

words! {
    Risk {
        ReadOnly = "read_only",
        UiMutation = "ui_mutation",
        ExternalSideEffect = "external_side_effect",
        Privileged = "privileged",
    }
}

words! {
    /// The rules are ordered from the loosest to the strictest.
    Rule {
        Allow = "allow",
        ApproveOnPhysical = "approve_on_physical",
        Approve = "approve",
        Deny = "deny",
    }
}

/// The controller's permission for one plan: its own rules, and what the operator approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    plan_digest: Digest,
    policy: Policy,
    approved: BTreeSet<Risk>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Denial {
    /// No approval can allow it.
    Forbidden(Error),
    /// `error` is how the task ends if nobody approves these risks.
    NeedsApproval { risks: BTreeSet<Risk>, error: Error },
}

impl Policy {
    /// The only source of a [`Grant`]. `kind_of` tells the kind of each of the plan's devices, by its name there.
    pub fn authorize(
        &self,
        plan: &Plan,
        kind_of: impl Fn(Option<&str>) -> DeviceKind,
        approved: &BTreeSet<Risk>,
    ) -> Result<Grant, Denial> {
        let gate = Gate { policy: self, whose: "the controller's policy", approved };
        let named = plan.device_requests().into_iter().filter_map(|(_, request)| request.app_id);
        let mut apps = named.chain(plan.app_id.clone()).chain(plan.also_apps.iter().cloned());
        apps.try_for_each(|app| gate.check_app(&app)).map_err(Denial::Forbidden)?;

        let (mut risks, mut first) = (BTreeSet::new(), None);
        for (path, step) in plan.outline() {
            let at_step = |error: Error| Error { message: format!("{} ({step}): {error}", path.name()), ..error };
            // What a captured value will hold is known only on the node, which checks again.
            if step.action.traits().destination.is_some() && template::names(step).is_empty() {
                gate.check_destination(&step.action).map_err(|error| Denial::Forbidden(at_step(error)))?;
            }
            for risk in step.risks() {
                match gate.check_risk(risk, kind_of(step.device.as_deref())) {
                    Ok(()) => {}
                    Err(Denial::Forbidden(error)) => return Err(Denial::Forbidden(at_step(error))),
                    Err(Denial::NeedsApproval { error, .. }) => {
                        risks.insert(risk);
                        first.get_or_insert_with(|| at_step(error));
                    }
                }
            }
        }
        // A criterion about traffic puts its device behind the proxy, as a step would. Another reads its clipboard.
        for criterion in &plan.success_criteria {
            let Some(risk) = criterion.check.risk() else { continue };
            let at_it = |error: Error| Error { message: format!("{criterion}: {error}"), ..error };
            match gate.check_risk(risk, kind_of(criterion.device.as_deref())) {
                Ok(()) => {}
                Err(Denial::Forbidden(error)) => return Err(Denial::Forbidden(at_it(error))),
                Err(Denial::NeedsApproval { error, .. }) => {
                    risks.insert(risk);
                    first.get_or_insert_with(|| at_it(error));
                }
            }
        }
        // A plan may ask ahead for a risk that shows only on the screen, through `risky_labels`.
        for &risk in &plan.approved_risks {
            let kinds = plan.device_requests().into_iter().map(|(name, _)| kind_of(name));
            if let Err(Denial::NeedsApproval { error, .. }) =
                gate.check_risk(risk, kinds.max().unwrap_or(DeviceKind::Physical))
            {
                risks.insert(risk);
                first.get_or_insert(error);
            }
        }
        match first {
            Some(error) => Err(Denial::NeedsApproval { error: error.hint(approval_hint(&risks)), risks }),
            None => Ok(Grant { plan_digest: plan.digest(), policy: self.clone(), approved: approved.clone() }),
        }
    }

    /// Checks an `http` step from a caller that is not the operator.
    pub fn check_http(&self, url: &url::Url) -> Result<(), Error> {
        let origin = url.origin().ascii_serialization();
        if self.http_origins.iter().any(|pattern| matches_pattern(pattern, &origin)) {
            return Ok(());
        }
        Err(denied(format!("the controller's policy does not let an assistant send requests to {origin}"))
            .hint("the operator can add it to `policy.http_origins`"))
    }

    /// The same for each such step whose origin is known beforehand, whichever branch it is in.
    pub fn check_http_steps(&self, plan: &Plan) -> Result<(), Error> {
        for (path, step) in plan.outline() {
            let Action::Http(http) = &step.action else { continue };
            let origin_with =
                |value: &str| url::Url::parse(&template::fill(&http.url, |_| Some(value.into())).ok()?).ok();
            let known = origin_with("1").zip(origin_with("2")).filter(|(one, other)| one.origin() == other.origin());
            let at_step = |error: Error| Error { message: format!("{} ({step}): {error}", path.name()), ..error };
            known.into_iter().try_for_each(|(url, _)| self.check_http(&url)).map_err(at_step)?;
        }
        Ok(())
    }

    pub fn allows_app(&self, app: &AppId) -> bool {
        let identity = app.identity();
        self.allowed_apps.is_empty() || self.allowed_apps.iter().any(|pattern| matches_pattern(pattern, &identity))
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allowed_apps: Vec::new(),
            url_schemes: Vec::new(),
            http_origins: Vec::new(),
            risky_labels: Vec::new(),
            ui_mutation: Rule::Allow,
            external_side_effect: Rule::Approve,
            privileged: Rule::ApproveOnPhysical,
        }
    }
}

impl Grant {
    pub fn covers(&self, plan: &Plan) -> bool {
        self.plan_digest == plan.digest()
    }
}

impl Denial {
    pub fn into_error(self) -> Error {
        match self {
            Self::Forbidden(error) | Self::NeedsApproval { error, .. } => error,
        }
    }
}

impl Step {
    /// The risk level of the step's action, and the level that the step is marked with.
    pub fn risks(&self) -> impl Iterator<Item = Risk> + use<> {
        let own = self.action.traits().risk;
        std::iter::once(own).chain(self.risk.filter(|&marked| marked != own))
    }
}

/// Everything that binds a node while it runs one segment. The stricter side wins.
pub struct Guard<'a> {
    gates: Vec<Gate<'a>>,
    kind: DeviceKind,
}

impl<'a> Guard<'a> {
    pub fn new(grant: &'a Grant, owner: &'a [Policy], kind: DeviceKind) -> Self {
        let gate = |policy, whose| Gate { policy, whose, approved: &grant.approved };
        let owners = owner.iter().map(|policy| gate(policy, "the policy of the node's owner"));
        Self { gates: owners.chain([gate(&grant.policy, "the controller's policy")]).collect(), kind }
    }

    /// What can be told from the step alone, with its values filled in.
    pub fn check_step(&self, step: &Step) -> Result<(), Error> {
        self.gates.iter().try_for_each(|gate| gate.check_destination(&step.action))?;
        step.risks().try_for_each(|risk| self.check_risk(risk))
    }

    pub fn check_risk(&self, risk: Risk) -> Result<(), Error> {
        self.gates.iter().try_for_each(|gate| gate.check_risk(risk, self.kind).map_err(Denial::into_error))
    }

    /// Whether this app may be touched or looked at. One that cannot be told passes only an empty allow-list.
    pub fn check_app(&self, app: Option<&AppId>) -> Result<(), Error> {
        self.gates.iter().try_for_each(|gate| match app {
            Some(app) => gate.check_app(app),
            None if gate.policy.allowed_apps.is_empty() => Ok(()),
            None => Err(denied(format!("{} allows only some apps, and none is known to be in front", gate.whose))),
        })
    }

    /// Makes the same check as for a `launch_app` step that names this app.
    pub fn check_launch(&self, app: &AppId) -> Result<(), Error> {
        let launch = Action::LaunchApp(Launch { app_id: Some(app.clone()), ..Launch::default() });
        self.gates.iter().try_for_each(|gate| gate.check_destination(&launch))
    }

    /// Checks the names on an element that is about to be acted on, and says whether one of them is risky.
    pub fn check_names<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<bool, Error> {
        let names: Vec<&str> = names.into_iter().collect();
        let mut labels = self.gates.iter().flat_map(|gate| &gate.policy.risky_labels);
        let Some(label) = labels.find(|label| names.iter().any(|name| may_have_words(name, label))) else {
            return Ok(false);
        };
        self.check_risk(Risk::ExternalSideEffect).map(|()| true).map_err(|error| Error {
            message: format!("the element matches the risky label {label:?}, and {error}"),
            ..error
        })
    }
}

struct Gate<'a> {
    policy: &'a Policy,
    whose: &'static str,
    approved: &'a BTreeSet<Risk>,
}

impl Gate<'_> {
    fn check_app(&self, app: &AppId) -> Result<(), Error> {
        if self.policy.allows_app(app) {
            return Ok(());
        }
        let error = denied(format!("{} does not allow the app {}", self.whose, app.identity()));
        Err(error.hint("it can be added there to `policy.allowed_apps`, or with --allow-app"))
    }

    fn check_destination(&self, action: &Action) -> Result<(), Error> {
        match action.traits().destination {
            Some(Destination::App(app)) => self.check_app(app),
            Some(Destination::Url(url)) => self.check_url(url),
            None => Ok(()),
        }
    }

    fn check_url(&self, text: &str) -> Result<(), Error> {
        let invalid = |why: String| Error::new(Code::InvalidRequest, format!("{text:?} is not a URL: {why}"));
        let url = url::Url::parse(text).map_err(|error| invalid(error.to_string()))?;
        match url.scheme() {
            "http" | "https" => self.check_app(&url.as_str().parse().map_err(|_| invalid("it is too long".into()))?),
            scheme if self.policy.url_schemes.iter().any(|listed| listed.eq_ignore_ascii_case(scheme)) => Ok(()),
            scheme => Err(denied(format!("{} does not allow `{scheme}:` URLs", self.whose))
                .hint("the scheme can be added there to `policy.url_schemes`")),
        }
    }

    fn check_risk(&self, risk: Risk, kind: DeviceKind) -> Result<(), Denial> {
        let rule = match risk {
            Risk::ReadOnly => Rule::Allow,
            Risk::UiMutation => self.policy.ui_mutation,
            Risk::ExternalSideEffect => self.policy.external_side_effect.max(Rule::Approve),
            Risk::Privileged => self.policy.privileged,
        };
        match rule {
            Rule::Allow => Ok(()),
            Rule::ApproveOnPhysical if kind == DeviceKind::Virtual => Ok(()),
            Rule::ApproveOnPhysical | Rule::Approve if self.approved.contains(&risk) => Ok(()),
            Rule::ApproveOnPhysical | Rule::Approve => {
                let risks = BTreeSet::from([risk]);
                let error = denied(format!("{} wants the operator's approval for `{risk}`", self.whose));
                Err(Denial::NeedsApproval { error: error.hint(approval_hint(&risks)), risks })
            }
            Rule::Deny => Err(Denial::Forbidden(
                denied(format!("{} denies `{risk}`", self.whose)).hint(format!("see `policy.{risk}` there")),
            )),
        }
    }
}

/// Whether an app id or origin fits a pattern, in which `*` stands for any run of characters.
/// A pattern that ends in `:*` also fits an origin on its default port.
pub fn matches_pattern(pattern: &str, identity: &str) -> bool {
    let pattern = pattern.trim_end_matches('/');
    if pattern.strip_suffix(":*").is_some_and(|host| matches_pattern(host, identity)) {
        return true;
    }
    fits_wildcards(&pattern.to_ascii_lowercase(), &identity.to_ascii_lowercase())
}

/// `*` stands for any run of characters.
pub fn fits_wildcards(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

fn denied(message: String) -> Error {
    Error::new(Code::PolicyDenied, message)
}

fn approval_hint(risks: &BTreeSet<Risk>) -> String {
    let flags: Vec<String> = risks.iter().map(|risk| format!("--approve {risk}")).collect();
    format!("the operator can allow it by running the plan with {}", flags.join(" "))
}
