//! The layout of a state folder, and the files that attempts keep in it.

mod checkpoint;
mod dirs;
mod files;
mod items;
mod workspace;

pub use self::{
    checkpoint::{CheckpointFolder, checkpoint_name},
    dirs::{StateDirs, checkpoints, checkpoints_root},
    files::{load_json, make_folder, name_path, path_text, store_json, within},
    items::{ItemsFolder, items_of},
    workspace::{ARCHIVES_FOLDER, archives_of_account, job_path, restore_snapshot},
};
