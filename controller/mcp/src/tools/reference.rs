//! `get_plan_reference`: what there is no room to say of the plan language in the description of `run_task`.

use tapproof_model::{
    source::{cheat_sheet, fields_of},
    text::quote,
};

use crate::{
    arguments::Arguments,
    call::{Answer, bad_argument, reply},
};

pub(crate) async fn get(arguments: &Arguments) -> Answer {
    let Some(name) = arguments.text("name") else { return Ok(reply(cheat_sheet(), None).into()) };
    let fields = fields_of(name).ok_or_else(|| {
        bad_argument(format!("name: {} is no step or criterion", quote(name))).hint("leave it out to see them all")
    })?;
    Ok(reply(fields, None).into())
}
