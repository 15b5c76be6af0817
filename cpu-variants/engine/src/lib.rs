//! Tensors, operators, the graph walk and the thread pool.
