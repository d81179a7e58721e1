//! Lets a reference or a box stand for a store, so that the backend can be chosen at run time.

use crate::{Batch, Entry, Order, Read, Revision, Store, StoreError};

macro_rules! read_through {
    ($pointer:ty) => {
        impl<T: Read + ?Sized> Read for $pointer {
            fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
                T::get(self, key)
            }

            fn scan(
                &self,
                from: &[u8],
                to: &[u8],
                order: Order,
                limit: usize,
            ) -> Result<Vec<Entry>, StoreError> {
                T::scan(self, from, to, order, limit)
            }

            fn watermark(&self) -> Result<u64, StoreError> {
                T::watermark(self)
            }

            fn format(&self) -> Result<u32, StoreError> {
                T::format(self)
            }
        }
    };
}

read_through!(&T);
read_through!(Box<T>);

impl<T: Store + ?Sized> Store for Box<T> {
    fn revision(&self) -> Result<Revision, StoreError> {
        T::revision(self)
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        T::commit(self, batch)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        T::check_room(self)
    }

    fn close_boxed(self: Box<Self>) {
        T::close_boxed(*self);
    }
}
