#include "format/element_type.h"

#include <cmath>

#include "format/convert.h"
#include "format/literal.h"
#include "format/npy.h"
#include "format/packing.h"
#include "tests/support/status.h"

namespace thunkrt::testing {
namespace {

TEST(ElementTypeTest, NoTwoTypesShareANameOrACode) {
  for (const ElementTypeInfo& row : kElementTypes) {
    for (const auto column :
         {&ElementTypeInfo::name, &ElementTypeInfo::kernel_type, &ElementTypeInfo::npy, &ElementTypeInfo::safetensors,
          &ElementTypeInfo::numpy, &ElementTypeInfo::triton, &ElementTypeInfo::mlir}) {
      EXPECT_EQ(FindElementType(column, row.*column), (row.*column).empty() ? std::nullopt : std::optional(row.type));
    }
    for (const ElementTypeInfo& other : kElementTypes) {
      if (other.type == row.type) continue;
      EXPECT_FALSE(other.dlpack_code == row.dlpack_code && other.bits == row.bits) << row.name;
      EXPECT_FALSE(other.kernel_code == row.kernel_code && IsFloat(RealType(row.type)) && !IsPacked(row.type))
          << row.name;
    }
  }
}

TEST(ElementTypeTest, LargestNumbers) {
  EXPECT_EQ(MaxFinite(ElementType::kF8E4M3FN), 448);
  EXPECT_EQ(MaxFinite(ElementType::kF8E5M2), 57344);
  EXPECT_EQ(MaxFinite(ElementType::kF16), 65504);
  EXPECT_EQ(MaxFinite(ElementType::kBF16), 0x1.FEp127);
}

TEST(ElementTypeTest, NarrowFloatsRoundToNearestEven) {
  for (const ElementTypeInfo& row : kElementTypes) {
    if (!IsNarrowFloat(row.type) || IsExponentOnly(row.type)) continue;
    const uint32_t sign = 1 << (row.bits - 1);
    for (uint32_t bits = 0; DecodeNarrowFloat(row.type, bits) < MaxFinite(row.type); ++bits) {
      const double value = DecodeNarrowFloat(row.type, bits);
      const double middle = (value + DecodeNarrowFloat(row.type, bits + 1)) / 2;
      ASSERT_EQ(EncodeNarrowFloat(row.type, value), bits) << row.name;
      const bool has_negative = bits != 0 || row.non_finite != NonFinite::kNanForNegativeZero;
      ASSERT_EQ(EncodeNarrowFloat(row.type, -value), has_negative ? sign | bits : 0) << row.name;
      ASSERT_EQ(EncodeNarrowFloat(row.type, std::nextafter(middle, 0)), bits) << row.name;
      ASSERT_EQ(EncodeNarrowFloat(row.type, middle), bits + bits % 2) << row.name;
      ASSERT_EQ(EncodeNarrowFloat(row.type, std::nextafter(middle, HUGE_VAL)), bits + 1) << row.name;
    }
  }
}

TEST(ElementTypeTest, ALiteralOutsideTheRangeIsRefusedEvenWithNoInfinity) {
  const Shape shape{ElementType::kF8E4M3FN};
  EXPECT_EQ(Must(ParseLiteral("464", shape)).bytes(), "\x7E");
  EXPECT_EQ(Must(ParseLiteral("nan", shape)).bytes(), "\x7F");
  for (const char* text : {"464.0000000000000000001", "-1e9", "inf"}) {
    EXPECT_TRUE(Fails(ParseLiteral(text, shape), {"does not fit in f8e4m3fn"})) << text;
  }
  EXPECT_EQ(Must(ParseLiteral("-inf", {ElementType::kF8E5M2})).bytes(), "\xFC");
  EXPECT_TRUE(Fails(ParseLiteral("61440", {ElementType::kF8E5M2}), {"does not fit in f8e5m2"}));
}

TEST(ElementTypeTest, EachEncodingHasItsOwnEnds) {
  const auto round = [](ElementType type, double x) { return DecodeNarrowFloat(type, EncodeNarrowFloat(type, x)); };
  EXPECT_EQ(MaxFinite(ElementType::kF8E4M3B11FNUZ), 30);
  EXPECT_EQ(EncodeNarrowFloat(ElementType::kF8E4M3FNUZ, 1e9), 0x80);
  EXPECT_EQ(EncodeNarrowFloat(ElementType::kF8E4M3FNUZ, -1e-9), 0);
  EXPECT_EQ(round(ElementType::kF8E3M4, -1e9), -HUGE_VAL);
  EXPECT_EQ(round(ElementType::kF4E2M1FN, -HUGE_VAL), -6);
  EXPECT_EQ(round(ElementType::kF8E8M0FNU, 3), 4);
  EXPECT_EQ(round(ElementType::kF8E8M0FNU, 1e-300), 0x1p-127);
  EXPECT_TRUE(std::isnan(round(ElementType::kF8E8M0FNU, 0)));
  EXPECT_TRUE(Fails(ParseLiteral("8", {ElementType::kF4E2M1FN}), {"does not fit in f4e2m1fn"}));
}

TEST(ElementTypeTest, SmallElementsArePackedLowBitsFirst) {
  const HostArray array = Must(ParseLiteral("[[1,-2,7],[-8,0,3],[4,5,-1]]", {ElementType::kS4, {3, 3}}));
  EXPECT_EQ(array.bytes(), "\xE1\x87\x30\x54\x0F");
  EXPECT_EQ(array.Get(3), -8.0);
  std::string loose(9, '?');
  Unpack(ElementType::kS4, array.data(), loose.data(), 9);
  EXPECT_EQ(loose, std::string("\x1\xE\x7\x8\x0\x3\x4\x5\xF", 9));
  HostArray again(array.shape());
  loose[1] = '\xFE';
  Pack(ElementType::kS4, loose.data(), again.data(), 9);
  EXPECT_EQ(again.bytes(), array.bytes());

  const Shape five{ElementType::kU2, {5}};
  EXPECT_EQ(Must(ParseLiteral("2", five)), Must(ParseLiteral("[2,2,2,2,2]", five)));
  EXPECT_NE(Must(ParseLiteral("2", five)), Must(ParseLiteral("[2,2,2,2,3]", five)));
  EXPECT_TRUE(Fails(ParseLiteral("4", five), {"does not fit in u2"}));
  EXPECT_TRUE(Fails(ParseLiteral("8", {ElementType::kS4}), {"does not fit in s4"}));
}

TEST(ElementTypeTest, EightBitFloatsCrossNpyFilesAsF32) {
  for (const ElementType type : {ElementType::kF8E4M3FN, ElementType::kF8E5M2}) {
    HostArray all(Shape{type, {256}});
    for (int i = 0; i < 256; ++i) all.Set(i, DecodeNarrowFloat(type, i));
    std::string file;
    const auto keep = [&](std::string_view header, std::string_view elements) {
      file.append(header).append(elements);
      return absl::OkStatus();
    };
    ASSERT_TRUE(WriteNpyTo(keep, all).ok());
    const HostArray wide = Must(ParseNpy(file));
    EXPECT_EQ(wide.shape().type, ElementType::kF32);
    EXPECT_EQ(Must(ConvertArray(wide, type)), all);
  }
  for (const char* descriptor : {"<V1", "|V1", "<f1"}) {
    std::string file = NpyHeader({ElementType::kU8}) + "x";
    file.replace(file.find("|u1"), 3, descriptor);
    EXPECT_TRUE(Fails(ParseNpy(file), {"does not say which", "astype(np.float32)"}));
  }
}

}  // namespace
}  // namespace thunkrt::testing
