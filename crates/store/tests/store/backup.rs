//! Backup and restore.

use std::io::Cursor;

use ganger_store::{
    BackupError, Batch, Entry, Etcd, EtcdReader, MAX_KEY_BYTES, MAX_VALUE_BYTES, MemoryStore,
    Order, Read, Revision, Snapshots, Sqlite, Store, StoreError, backup, restore,
};

use crate::{
    commit,
    etcd::{Cluster, lead},
    everything, put,
};

/// Enough for several batches, by count and by size.
fn fill(store: &mut impl Store, name: &str) {
    let small = (0..4500).map(|n| put(format!("{name}{n}"), n.to_string()));
    let large = (0..3).map(|n| put([n], vec![n; MAX_VALUE_BYTES]));
    commit(store, small.chain(large).chain([put("", "")])).unwrap();
}

fn filled(name: &str) -> MemoryStore {
    let mut store = MemoryStore::default();
    fill(&mut store, name);
    store
}

fn file_of(store: &dyn Read) -> Vec<u8> {
    let mut file = Vec::new();
    backup(store, &mut file).unwrap();
    file
}

fn small_file() -> Vec<u8> {
    let mut store = MemoryStore::default();
    commit(&mut store, [put("a", "1"), put("b", "2"), put("c", "3")]).unwrap();
    file_of(&store)
}

const HEADER: usize = 34;
const SMALL_RECORD: usize = 15;

fn refusal(file: &[u8]) -> BackupError {
    let mut store = MemoryStore::default();
    let error = restore(Cursor::new(file), &mut store).unwrap_err();
    assert_eq!(store, MemoryStore::default(), "nothing is written");
    error
}

/// Fails once it has taken a number of commits.
struct Failing<'a>(&'a mut dyn Store, usize);

impl Read for Failing<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(key)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        self.0.scan(from, to, order, limit)
    }
}

impl Store for Failing<'_> {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.0.revision()
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        self.1 = self.1.checked_sub(1).ok_or(StoreError::Unavailable("cut off".into()))?;
        self.0.commit(batch)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        self.0.check_room()
    }
}

#[test]
fn keeps_every_key_and_the_watermark() {
    let mut original = filled("a");
    commit(&mut original, [put(vec![0xff; MAX_KEY_BYTES], "the last key there can be")]).unwrap();
    let mut copy = MemoryStore::default();
    assert_eq!(restore(Cursor::new(file_of(&original)), &mut copy).unwrap(), 4505);
    assert!(copy.iter().eq(original.iter()));
    assert_eq!(copy.watermark(), Ok(20));
}

#[test]
fn an_empty_store_has_a_backup() {
    let mut copy = MemoryStore::default();
    assert_eq!(restore(Cursor::new(file_of(&MemoryStore::default())), &mut copy).unwrap(), 0);
    assert_eq!(copy.iter().len(), 0);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let file = small_file();
    for length in 0..file.len() {
        let expected = format!("the backup is cut short at byte {length}");
        assert_eq!(refusal(&file[..length]).to_string(), expected);
    }
}

#[test]
fn a_changed_byte_is_refused_and_its_record_named() {
    let file = small_file();
    for place in 0..file.len() {
        let mut changed = file.clone();
        changed[place] ^= 0x40;
        let part = place.checked_sub(HEADER).map_or(0, |offset| place - offset % SMALL_RECORD);
        match refusal(&changed) {
            BackupError::Damaged { at, .. } => assert_eq!(at as usize, part),
            BackupError::NotABackup => assert!(place < HEADER),
            // A length has grown past the end of the file.
            BackupError::Truncated { .. } => assert!((1..9).contains(&(place - part))),
            other => panic!("byte {place}: {other}"),
        }
    }
}

#[test]
fn records_that_moved_and_bytes_past_the_end_are_refused() {
    let mut swapped = small_file();
    swapped[HEADER..][..2 * SMALL_RECORD].rotate_left(SMALL_RECORD);
    assert!(matches!(refusal(&swapped), BackupError::Damaged { at: 34, .. }));
    assert!(refusal(&small_file().repeat(2)).to_string().contains("follows the end marker"));
}

#[test]
fn a_newer_file_is_refused() {
    for low_byte_of_a_version in [17, 21] {
        let mut file = small_file();
        file[low_byte_of_a_version] += 1;
        let checksum = crc32fast::hash(&file[..HEADER - 4]);
        file[HEADER - 4..HEADER].copy_from_slice(&checksum.to_be_bytes());
        assert!(matches!(refusal(&file), BackupError::Newer));
    }
}

#[test]
fn a_store_with_data_is_not_overwritten() {
    let mut store = MemoryStore::default();
    commit(&mut store, [put("mine", "")]).unwrap();
    let before = store.clone();
    assert!(matches!(restore(Cursor::new(small_file()), &mut store), Err(BackupError::NotEmpty)));
    assert_eq!(store, before);
}

#[test]
fn a_restore_that_was_cut_off_must_be_run_again() {
    let first = file_of(&filled("first"));
    let second = filled("second");
    for commits in 1.. {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Sqlite::open(dir.path()).unwrap();
        if restore(Cursor::new(&first), &mut Failing(&mut store, commits)).is_ok() {
            return assert!(commits > 3);
        }
        let refused = backup(&store, Vec::new());
        assert!(matches!(refused, Err(BackupError::Store(StoreError::Restoring))));
        drop(store);
        assert_eq!(Sqlite::open(dir.path()).err(), Some(StoreError::Restoring));
        let mut store = Sqlite::open_to_restore(dir.path()).unwrap();
        restore(Cursor::new(file_of(&second)), &mut store).unwrap();
        store.close();
        assert!(everything(&Sqlite::open(dir.path()).unwrap()) == everything(&second));
    }
}

#[test]
#[ignore = "needs etcd"]
fn moves_a_store_to_etcd_and_back() {
    let file_from = |reader: Box<dyn Snapshots + Send>| reader.read(file_of).unwrap();
    let here = tempfile::tempdir().unwrap();
    let there = tempfile::tempdir().unwrap();
    let mut original = Sqlite::open(here.path()).unwrap();
    fill(&mut original, "a");
    let file = file_from(Box::new(original.reader().unwrap()));

    let cluster = Cluster::start(1, &[]);
    let config = cluster.config();
    let (leadership, mut etcd) = lead(&config);
    restore(Cursor::new(&file), &mut Failing(&mut etcd, 2)).unwrap_err();
    assert_eq!(Etcd::open(&config, &leadership).err(), Some(StoreError::Restoring));
    assert_eq!(etcd.reader().snapshot(|_| ()), Err(StoreError::Restoring));
    restore(Cursor::new(&file), &mut Etcd::open_to_restore(&config, &leadership).unwrap()).unwrap();
    assert!(everything(&Etcd::open(&config, &leadership).unwrap()) == everything(&original));

    let back = file_from(Box::new(EtcdReader::new(&config).unwrap()));
    let mut copy = Sqlite::open(there.path()).unwrap();
    restore(Cursor::new(&back), &mut copy).unwrap();
    assert!(back == file && everything(&copy) == everything(&original));
    assert_eq!(copy.watermark(), Ok(10));
}
