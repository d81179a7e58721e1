//! Data on its way from member to member, without the controller.

mod protocol;
mod request;
mod serve;

pub use self::{
    protocol::LONGEST_NAME,
    request::{hand_over, pull, watch_serving_process},
    serve::serve,
};
