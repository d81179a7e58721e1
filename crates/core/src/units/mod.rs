//! What the core measures with: times, dates and amounts of resources.

mod amounts;
mod dates;
mod time;

pub(crate) use amounts::named_amounts;
pub use amounts::{Amounts, Dimension};
pub use dates::{ClockChange, Date, Dates, Skew};
pub use time::Time;
