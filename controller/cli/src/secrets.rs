//! The secrets that plans name, read from the caller's environment.

use std::collections::BTreeSet;

use tapproof_plan::{Plan, secret::Secrets};
use tapproof_types::error::Error;

use crate::{answer::bad_input, plans::Loaded};

pub(crate) fn check_secrets(plans: &[Loaded]) -> Result<(), Error> {
    for loaded in plans {
        let checks = loaded.plans().iter().map(|plan| secrets_of(plan).map(drop));
        // Of a plan that differs by platform, only one reading will run.
        let outcome = checks.reduce(Result::or).unwrap_or(Ok(()));
        let place = loaded.source.as_ref().map(|source| format!("{source}: ")).unwrap_or_default();
        outcome.map_err(|error| Error { message: format!("{place}{error}"), ..error })?;
    }
    Ok(())
}

pub(crate) fn secrets_of_all<'p>(plans: impl Iterator<Item = &'p Plan>) -> Result<Secrets, Error> {
    secrets_named(BTreeSet::from_iter(plans.flat_map(Secrets::needed_by)))
}

pub(crate) fn secrets_of(plan: &Plan) -> Result<Secrets, Error> {
    secrets_named(Secrets::needed_by(plan))
}

pub(crate) fn secrets_named(names: impl IntoIterator<Item = String>) -> Result<Secrets, Error> {
    let read = |name: String| {
        let variable = format!("TAPPROOF_SECRET_{name}");
        let fault = match tapproof_client::secrets::value_of(&name) {
            Ok(value) => return Ok((name, value)),
            Err(fault) => fault,
        };
        Err(bad_input(format!("the plan uses the secret {name}, and {variable} {fault}"))
            .hint(format!("put its value in the environment variable {variable}")))
    };
    names.into_iter().map(read).collect()
}
