mod layout;
mod merging;
