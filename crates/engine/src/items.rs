//! The file in which an attempt leaves items, for other tasks to fan out over.

use std::{
    fs::File,
    io::{self, Read},
};

use ganger_spec::{ItemList, limits};

/// The folder that holds the file, in a container.
pub const ITEMS_FOLDER: &str = "/ganger/items";
pub const ITEMS_FILE: &str = "list";

/// The items in a file that an engine has tried to open, as it is to report them.
pub fn read_items(file: io::Result<File>) -> Result<ItemList, String> {
    let mut bytes = Vec::new();
    // One byte past the limit is enough to refuse the file.
    file.and_then(|file| file.take(limits::FOUND_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("the file cannot be read: {error}"))?;
    ItemList::parse(&bytes).map_err(|fault| fault.0)
}
