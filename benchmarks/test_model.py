"""What model.py counts as useful work."""

import unittest

from model import products


class Products(unittest.TestCase):
    def test_rescaling_is_not_counted(self):
        rescaling = ["vcvtdq2ps %zmm1,%zmm1", "vmulps %zmm2,%zmm3,%zmm4", "vfmadd231ps %zmm1,%zmm4,%zmm5"]
        self.assertEqual(products(["vpdpbusd %zmm0,%zmm6,%zmm1"] * 8 + rescaling), ["vpdpbusd"] * 8)
        widened = ["vpmaddubsw %ymm0,%ymm6,%ymm1"] * 8 + ["vpmaddwd %ymm1,%ymm7,%ymm1"]
        self.assertEqual(products(widened + rescaling), ["vpmaddubsw"] * 8)

    def test_a_float_loop_counts_its_multiply_adds(self):
        self.assertEqual(products(["vfmadd231ps %zmm1,%zmm4,%zmm5", "vmulps %zmm2,%zmm3,%zmm4"]), ["vfmadd"])
        self.assertEqual(products(["vaddps %zmm1,%zmm4,%zmm5"]), [])


if __name__ == "__main__":
    unittest.main()
