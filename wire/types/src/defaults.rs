//! For serde's `default` and `skip_serializing_if`.

/// A field left at its default is not written, so an older reader refuses only the
/// documents that really use it.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn yes() -> bool {
    true
}

pub fn is_true(value: &bool) -> bool {
    *value
}
