//! `check`: reads plans as `run` would, and stops there.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_loader::Options;
use tapproof_plan::secret::Secrets;
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, count},
    context::Context,
    plans::PlanFlags,
};

#[derive(Args)]
pub(crate) struct Check {
    /// Plan files, or folders to search for them
    #[arg(required = true, value_name = "PLAN")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    flags: PlanFlags,
}

impl Check {
    pub(crate) fn run(self, context: &Context) -> Result<Answer, Error> {
        let (mut plans, mut lines) = (Vec::new(), Vec::new());
        for loaded in self.flags.loader(Options::default(), context)?.load_paths(&self.paths)? {
            for plan in loaded.meant() {
                let secrets = Secrets::needed_by(plan);
                let mut plan = plan.clone();
                Secrets::default().take_url_passwords(&mut plan);
                let mut facts = vec![count(plan.all_steps().count(), "step")];
                facts.extend(plan.platform.map(|platform| format!("on {platform}")));
                facts.extend(secrets.iter().map(|name| format!("needs TAPPROOF_SECRET_{name}")));
                let source = loaded.source.as_deref().unwrap_or_default();
                lines.push(printable(&format!("ok {source}: {} ({})", plan.goal, facts.join(", "))));
                plans.push(json!({ "source": source, "digest": plan.digest(), "secrets": secrets, "plan": plan }));
            }
        }
        Ok(Answer::new(json!({ "plans": plans }), lines.join("\n")))
    }
}
