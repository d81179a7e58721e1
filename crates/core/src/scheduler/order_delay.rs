//! How far back long work is put in a queue that serves short work first.

use ganger_spec::{Name, Order, Span};

use super::{Scheduler, request::Request};
use crate::Amounts;

/// A job that takes the whole cluster is put back in its queue by this many times its expected
/// length, and a smaller one by the square root of its share of that. Short work then seldom waits
/// for long work, and long work waits a little longer in proportion.
const DELAY_FACTOR: f64 = 50.0;
/// A delay has a bound, so that nothing starves. The bound falls to half of this for a job that
/// takes the whole cluster, since such a job must still wait for the cluster to empty once it is
/// first.
const LONGEST_DELAY: Span = Span::secs(2 * 86_400);
/// Work shorter than this keeps its order of arrival.
const SHORT: Span = Span::secs(60);

impl Scheduler {
    /// The order delay of a job that is expected to take `length`, and to make these requests.
    pub fn order_delay(
        &self,
        queue: &Name,
        length: Span,
        requests: impl Iterator<Item = Request>,
    ) -> Span {
        let order = self.queue_spec(queue).map(|queue| queue.order);
        if order != Some(Order::ShortFirst) || length <= SHORT {
            return Span::ZERO;
        }
        let share = requests.map(|request| request.total.dominant_share(&self.scale)).max();
        let share = (share.unwrap_or(0) as f64 / Amounts::WHOLE as f64).min(1.0);
        let micros = DELAY_FACTOR * (length.as_micros() - SHORT.as_micros()) as f64 * share.sqrt();
        let most = LONGEST_DELAY.as_micros() as f64 * (1.0 - share / 2.0);
        Span::micros(micros.min(most) as u64)
    }
}
