//! The judge's rules, each on a few events and screens that a test makes up as a node would have recorded them.

#![cfg(test)]

mod absences;
mod criteria;
mod differences;
mod faults;
mod interruptions;
mod lists;
mod programs;
mod records;
mod screens;
mod story;
mod traffic;
mod work;
