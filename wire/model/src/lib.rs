//! The words that every other crate shares, and the rules over them: plans, screens, events, acting, policy
//! and masking. Nothing here reads a file, a socket or a clock.

pub mod act;
pub mod conformance;
pub mod cover;
pub mod device;
pub mod doubt;
pub mod error;
pub mod event;
pub mod geometry;
pub mod ids;
pub mod mask;
pub mod outline;
pub mod password;
pub mod plan;
pub mod planning;
pub mod policy;
pub mod protocol;
pub mod routing;
pub mod saved;
pub mod screen;
pub mod secret;
pub mod selector;
pub mod source;
pub mod task;
pub mod template;
#[cfg(test)]
mod tests;
pub mod text;
pub mod totp;
pub mod traffic;
mod word;

/// For `skip_serializing_if`. A field left at its default is not written, so an older reader refuses only the
/// documents that really use it.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn yes() -> bool {
    true
}

fn is_true(value: &bool) -> bool {
    *value
}
