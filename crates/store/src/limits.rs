//! Limits that every store enforces, so that what works on one works on all.

use crate::interface::{Batch, MAX_KEY_BYTES, MAX_VALUE_BYTES, Op, StoreError};

pub fn check(batch: &Batch) -> Result<(), StoreError> {
    for op in &batch.ops {
        check_op(op)?;
    }
    Ok(())
}

fn check_op(op: &Op) -> Result<(), StoreError> {
    match op {
        Op::Put { key, .. } | Op::Delete { key } if key.len() > MAX_KEY_BYTES => {
            Err(StoreError::Unavailable(format!(
                "a key has {} bytes, and the limit is {MAX_KEY_BYTES}",
                key.len()
            )))
        }
        Op::Put { key, value } if value.len() > MAX_VALUE_BYTES => {
            Err(StoreError::Unavailable(format!(
                "the value of {} has {} bytes, and the limit is {MAX_VALUE_BYTES}",
                key.escape_ascii(),
                value.len()
            )))
        }
        _ => Ok(()),
    }
}
