package keeper

// Recording is never true on Windows, where a Job Object does a keeper's work.
func Recording() (Account, bool) { return Account{}, false }
