//! Comparing two series of timings that were taken in turn.

use std::fmt;

/// The median of the ratios of each pair, with an interval that holds the true median 19 times in 20.
#[derive(Debug, PartialEq)]
pub struct Ratio {
    median: f64,
    interval: [f64; 2],
}

impl Ratio {
    /// With fewer than six pairs, the interval is their whole range, and less sure.
    pub fn of(ours: &[f64], theirs: &[f64]) -> Self {
        let mut ratios: Vec<_> = ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect();
        ratios.sort_by(f64::total_cmp);
        let count = ratios.len();
        // How many ratios lie under the true median is binomial.
        let (mut outside, mut chance) = (0, 0.5_f64.powi(count as i32));
        let mut tail = chance;
        loop {
            chance *= (count - outside) as f64 / (outside + 1) as f64;
            tail += chance;
            if tail > 0.025 {
                break;
            }
            outside += 1;
        }
        let median = f64::midpoint(ratios[(count - 1) / 2], ratios[count / 2]);
        Self { median, interval: [ratios[outside], ratios[count - 1 - outside]] }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = self.interval;
        f.pad(&format!("{:.2}±{:.2}", self.median, (high - self.median).max(self.median - low)))
    }
}

#[test]
fn the_interval_is_that_of_the_sign_test() {
    let ratio = |count: u8| Ratio::of(&(1..=count).rev().map(f64::from).collect::<Vec<_>>(), &[1.0; 15]);
    assert_eq!(ratio(15), Ratio { median: 8.0, interval: [4.0, 12.0] });
    assert_eq!(ratio(6), Ratio { median: 3.5, interval: [1.0, 6.0] });
    assert_eq!(ratio(1), Ratio { median: 1.0, interval: [1.0, 1.0] });
}
