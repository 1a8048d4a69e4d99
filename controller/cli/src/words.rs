//! Flags whose value is one of the model's words, so that help, errors and completions list the choices.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};

pub(crate) fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}

/// Keeps a flag's text as it is, if it can be read as a `T`.
pub(crate) fn checked<T: FromStr<Err = String>>(text: &str) -> Result<String, String> {
    text.parse::<T>().map(|_| text.to_owned())
}
