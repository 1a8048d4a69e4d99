//! `get_plan_reference`: what there is no room to say of the plan language in the description of `run_task`.

use schemars::JsonSchema;
use serde::Deserialize;
use tapproof_loader::{cheat_sheet, fields_of};
use tapproof_screen::text::quote;

use crate::{
    arguments::Arguments,
    call::{Answer, bad_argument, reply},
};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct GetReference {
    /// A step or criterion, `selector`, `change` or `plan`, for its fields
    name: Option<String>,
}

pub(crate) async fn get(arguments: &Arguments) -> Answer {
    let Some(name) = arguments.read::<GetReference>()?.name else { return Ok(reply(cheat_sheet(), None).into()) };
    let fields = fields_of(&name).ok_or_else(|| {
        bad_argument(format!("name: {} is no step or criterion", quote(&name))).hint("leave it out to see them all")
    })?;
    Ok(reply(fields, None).into())
}
