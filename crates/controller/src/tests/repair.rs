//! What a repair keeps besides jobs.

use ganger_api::{AccessRole, Token};
use ganger_core::Time;
use ganger_spec::{JobId, Name};
use ganger_store::MemoryStore;

use crate::{Controller, InstallationId, TokenRecord, repair};

#[test]
fn a_repair_keeps_the_id_and_the_tokens() {
    let mut store = MemoryStore::default();
    let now = Time(1);
    let name = Name::resembling("ann");
    InstallationId::of(&mut store, InstallationId(1)).unwrap();
    let rights = AccessRole::Viewer.into();
    let created_at = ganger_core::Date(1).timestamp();
    let token = Token { name: name.clone(), rights, account: None, created_at, created_by: name };
    let record = TokenRecord { token, hash: [7; 32] };
    let mut controller = Controller::open(store, now).unwrap();
    controller.create_token(record.clone()).unwrap();
    controller.commit(now, |_| false).unwrap();

    let mut store = repair(&controller.into_store(), JobId(0), now).unwrap().store;
    assert_eq!(InstallationId::of(&mut store, InstallationId(2)), Ok(InstallationId(1)));
    assert!(Controller::open(store, now).unwrap().tokens().eq([&record]));
}
