//! Credits, which keep the shared receive queue from running dry without letting it grow with the job.
//!
//! A credit is the promise of one posted buffer. A peer's *window* of credits is renewed as its frames arrive. Early
//! peers get a small window and busy ones a wider, for as long as the buffers last. A reserve is never part of any
//! window: peers that have none borrow from it, one frame at a time and in turn, so idle peers cannot starve others.

/// The widest window.
pub(super) const MAX_WINDOW: u32 = 32;

/// Raises a wrapping count to `to`, unless that is old news. Says whether it rose.
#[inline]
pub(super) fn advance(count: &mut u32, to: u32) -> bool {
    let rose = to.wrapping_sub(*count).cast_signed() > 0;
    if rose {
        *count = to;
    }
    rose
}

/// The sender's side.
#[derive(Default)]
pub(super) struct Credit {
    pub limit: u32,
    pub used: u32,
    /// Whether credits come back unasked.
    pub has_window: bool,
}

impl Credit {
    #[inline]
    pub fn remains(&self) -> bool {
        self.limit != self.used
    }
}

/// The receiver's side, for one peer. It has been promised `window + lent` buffers.
#[derive(Default)]
pub(super) struct Account {
    limit: u32,
    /// The last `limit` that the peer was told.
    told: u32,
    window: u32,
    lent: u32,
}

impl Account {
    #[inline]
    pub fn window(&self) -> u32 {
        self.window
    }

    /// How many buffers the peer may fill.
    #[inline]
    pub fn promised(&self) -> u32 {
        self.window + self.lent
    }

    pub fn has_window(&self) -> bool {
        self.window > 0
    }

    /// Whether a peer that has used this many credits has none left, known to it or not.
    pub fn is_spent(&self, used: u32) -> bool {
        used == self.limit
    }

    /// Whether the peer should be told soon, lest it run out.
    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.limit.wrapping_sub(self.told) * 2 >= self.window.max(1)
    }

    /// Whether the peer has run out.
    #[inline]
    pub fn is_urgent(&self) -> bool {
        self.limit.wrapping_sub(self.told) >= self.window.max(1)
    }

    /// The limit, for a receipt.
    #[inline]
    pub fn tell(&mut self) -> u32 {
        self.told = self.limit;
        self.limit
    }
}

/// The receiver's side, for all peers.
pub(super) struct Ledger {
    /// Posted buffers that are promised to nobody.
    free: u32,
    reserve: u32,
    /// The window of a new peer.
    welcome: u32,
    /// What is left for new peers. It starts at half, so that a first all-to-all leaves some for busy peers.
    welcome_left: u32,
}

impl Ledger {
    /// For a queue that always has `posted` buffers, not counting frames that have yet to be [settled](Self::settle).
    pub fn new(posted: u32, peers: u32) -> Ledger {
        let reserve = (posted / 8).max(1);
        let welcome_left = (posted - reserve) / 2;
        Ledger { free: posted, reserve, welcome: (welcome_left / peers.max(1)).clamp(2, MAX_WINDOW), welcome_left }
    }

    pub fn open(&mut self, account: &mut Account) {
        self.welcome_left -= self.grow(account, self.welcome.min(self.welcome_left));
    }

    /// Doubles a busy peer's window, or gives it one, if there are buffers.
    pub fn widen(&mut self, account: &mut Account) -> bool {
        self.grow(account, account.window.max(4).min(MAX_WINDOW - account.window)) > 0
    }

    fn grow(&mut self, account: &mut Account, wanted: u32) -> u32 {
        let given = wanted.min(self.free.saturating_sub(self.reserve));
        self.free -= given;
        account.window += given;
        account.limit = account.limit.wrapping_add(given);
        given
    }

    pub fn can_lend(&self) -> bool {
        self.free > 0
    }

    pub fn lend(&mut self, account: &mut Account) {
        self.free -= 1;
        account.lent += 1;
        account.limit = account.limit.wrapping_add(1);
    }

    /// Accounts for a frame whose buffer has been given back.
    #[inline]
    pub fn settle(&mut self, account: &mut Account) {
        if account.lent > 0 {
            account.lent -= 1;
            self.free += 1;
        } else {
            account.limit = account.limit.wrapping_add(1);
        }
    }

    /// Takes back the buffers of a peer from which nothing more can arrive.
    pub fn close(&mut self, account: &mut Account) {
        let Account { window, lent, .. } = std::mem::take(account);
        self.free += window + lent;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_rise_across_the_wrap_and_never_fall() {
        let mut count = u32::MAX - 1;
        assert!(advance(&mut count, 3));
        assert!(!advance(&mut count, u32::MAX));
        assert!(!advance(&mut count, 3));
        assert_eq!(count, 3);
    }

    #[test]
    fn windows_never_take_the_reserve() {
        for posted in [4, 57, 497] {
            let mut ledger = Ledger::new(posted, 1000);
            let mut accounts: Vec<Account> = (0..1000).map(|_| Account::default()).collect();
            for account in &mut accounts {
                ledger.open(account);
            }
            assert!(ledger.widen(&mut accounts[999]), "the latest peer can still become busy");
            accounts.iter_mut().for_each(|account| while ledger.widen(account) {});
            assert_eq!(accounts.iter().map(|account| account.window).sum::<u32>(), posted - (posted / 8).max(1));
            assert!(ledger.can_lend());
        }
    }
}
