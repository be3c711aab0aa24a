//! Where to cut, so that the parts are alike in work and little crosses between them.

/// For 1 to `at_most` parts, or as many as are possible, the bounds with the least sum of squared
/// work. A part pays the penalty of the cut that starts it.
pub fn best_bounds(work: &[f64], penalties: &[Option<f64>], at_most: usize) -> Vec<Vec<usize>> {
    // Each place to cut: its step, the work before it, and its penalty.
    let mut places = vec![(0, 0.0, 0.0)];
    let mut before = 0.0;
    for (step, (work, penalty)) in work.iter().zip(penalties).enumerate() {
        places.extend(penalty.filter(|_| step > 0).map(|penalty| (step, before, penalty)));
        before += work;
    }
    places.push((work.len(), before, 0.0));

    // `best[end]` is the least sum for the parts so far that end at that place.
    let mut best = vec![f64::INFINITY; places.len()];
    best[0] = 0.0;
    let mut starts: Vec<Vec<usize>> = Vec::new();
    let mut all_bounds = Vec::new();
    for _ in 0..at_most.min(places.len() - 1) {
        let with_one_more = |end: usize| {
            let sums = (0..end)
                .map(|start| (best[start] + (places[end].1 - places[start].1 + places[start].2).powi(2), start));
            sums.fold((f64::INFINITY, 0), |least, next| if next.0 < least.0 { next } else { least })
        };
        let (sums, last_starts) = (0..places.len()).map(with_one_more).unzip();
        best = sums;
        starts.push(last_starts);

        let mut place = places.len() - 1;
        let mut bounds = vec![work.len()];
        for starts in starts.iter().rev() {
            place = starts[place];
            bounds.insert(0, places[place].0);
        }
        all_bounds.push(bounds);
    }
    all_bounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balances_work_and_keeps_off_bad_places() {
        let work = [4.0, 1.0, 1.0, 1.0, 1.0];
        let free = Some(0.0);
        assert_eq!(best_bounds(&work, &[free; 5], 3), [vec![0, 5], vec![0, 1, 5], vec![0, 1, 3, 5]]);
        assert_eq!(best_bounds(&work, &[free, Some(3.0), free, free, free], 2)[1], [0, 2, 5]);
        assert_eq!(best_bounds(&work, &[free, None, None, free, None], 64), [vec![0, 5], vec![0, 3, 5]]);
    }
}
