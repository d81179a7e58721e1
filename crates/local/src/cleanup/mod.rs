//! Removing what attempts and jobs leave behind: containers, networks and folders.

mod as_account;
mod attempt;
mod delete;
mod sweeper;

pub use self::{
    attempt::{
        CLEAN_UP_RETRY, CLEANER_ARG, CleanupRecord, clean_up_after_forgotten, clean_up_anywhere,
        cleaner_main, cleaner_words, describe_stuck,
    },
    delete::{DELETER_ARG, delete_state_folder, deleter_main, note_runtime},
    sweeper::Sweeper,
};
