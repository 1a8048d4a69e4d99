//! What a task leaves behind: the store that keeps it, and the reports and bundles drawn from it.
//! Everything here blocks, and knows nothing of links or devices.

pub mod bundle;
pub mod diff;
mod error;
mod files;
pub mod flaky;
mod judging;
pub mod report;
mod settings;
mod store;

pub use self::{
    error::StoreError,
    settings::{ByteSize, EvidenceSettings},
    store::{BlobWriter, Checkup, Collected, Damage, Filter, Listing, Page, Retention, Store, TaskRow},
};
