//! An array that is allocated in pages of one size.
//!
//! Tables grow and shrink all the time. Single blocks of ever different sizes would leave holes in the
//! heap, measured at up to 70% of the memory limit, whereas a freed page serves any other table.

use std::ops::{Index, IndexMut};

/// Large enough that the lists of pages stay in the processor's cache. With 32, reading the list took a fifth
/// of a decision at a million keys.
const PAGE: usize = 128;
/// What an allocator adds to a block.
const ALLOCATOR_HEADER: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Pages<E>(Vec<Box<[E; PAGE]>>);

impl<E: Default> Pages<E> {
    /// The length that holds so many entries.
    pub(super) fn length_for(entries: usize) -> usize {
        entries.next_multiple_of(PAGE)
    }

    /// Adds default entries until there are at least so many.
    #[inline]
    pub(super) fn grow_to(&mut self, length: usize) {
        if length > self.len() {
            self.add_pages((length - self.len()).div_ceil(PAGE));
        }
    }

    fn add_pages(&mut self, count: usize) {
        self.0.reserve_exact(count);
        self.0.extend((0..count).map(|_| Box::new(std::array::from_fn(|_| E::default()))));
    }

    /// The entries from a position to the end of its page; none, past the last page.
    #[inline]
    pub(super) fn rest_of_page(&mut self, position: usize) -> &mut [E] {
        self.0.get_mut(position / PAGE).map_or(&mut [], |page| &mut page[position % PAGE..])
    }

    pub(super) fn len(&self) -> usize {
        self.0.len() * PAGE
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &E> {
        self.0.iter().flat_map(|page| page.iter())
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = E> {
        self.0.into_iter().flat_map(|page| *page)
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.0.len() * (size_of::<[E; PAGE]>() + ALLOCATOR_HEADER + size_of::<usize>())
    }
}

impl<E> Index<usize> for Pages<E> {
    type Output = E;

    #[inline]
    fn index(&self, position: usize) -> &E {
        &self.0[position / PAGE][position % PAGE]
    }
}

impl<E> IndexMut<usize> for Pages<E> {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut E {
        &mut self.0[position / PAGE][position % PAGE]
    }
}
