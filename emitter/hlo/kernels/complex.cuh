// HLO's elementwise operations on complex numbers. They avoid overflow on the way to a result that can be represented.

namespace hlo {

#define HLO_COMPLEX     \
  template <typename T> \
  __device__ inline
#define C Complex<T>

HLO_COMPLEX C MakeComplex(T re, T im) { return {re, im}; }
HLO_COMPLEX T Real(C a) { return a.re; }
HLO_COMPLEX T Imag(C a) { return a.im; }
HLO_COMPLEX T Abs(C a) { return hypot(a.re, a.im); }
HLO_COMPLEX C Conjugate(C a) { return {a.re, -a.im}; }
HLO_COMPLEX C Negate(C a) { return -a; }
HLO_COMPLEX C Add(C a, C b) { return a + b; }
HLO_COMPLEX C Subtract(C a, C b) { return a - b; }
HLO_COMPLEX C Multiply(C a, C b) { return a * b; }
HLO_COMPLEX C TimesI(C a) { return {-a.im, a.re}; }
HLO_COMPLEX C OverI(C a) { return {a.im, -a.re}; }

// Ordered by the real part, then by the imaginary one.
HLO_COMPLEX bool Equal(C a, C b) { return a.re == b.re && a.im == b.im; }
HLO_COMPLEX bool NotEqual(C a, C b) { return !Equal(a, b); }
HLO_COMPLEX bool Less(C a, C b) { return a.re == b.re ? a.im < b.im : a.re < b.re; }
HLO_COMPLEX bool LessOrEqual(C a, C b) { return Less(a, b) || Equal(a, b); }
HLO_COMPLEX bool Greater(C a, C b) { return Less(b, a); }
HLO_COMPLEX bool GreaterOrEqual(C a, C b) { return LessOrEqual(b, a); }
HLO_COMPLEX C Maximum(C a, C b) { return Less(a, b) ? b : a; }
HLO_COMPLEX C Minimum(C a, C b) { return Less(b, a) ? b : a; }

// Smith's method, with C's rules for zeros and infinities.
HLO_COMPLEX C Divide(C a, C b) {
  const bool swapped = fabs(b.re) < fabs(b.im);
  const C x = swapped ? OverI(a) : a;
  const C y = swapped ? OverI(b) : b;
  const T ratio = y.im / y.re;
  const T scale = y.re + y.im * ratio;
  const C quotient = {(x.re + x.im * ratio) / scale, (x.im - x.re * ratio) / scale};
  if (quotient.re == quotient.re || quotient.im == quotient.im) return quotient;
  const T infinity = INFINITY;
  const auto unit = [infinity](T part) { return copysign(T(fabs(part) == infinity), part); };
  if (b.re == 0 && b.im == 0) return a * copysign(infinity, b.re);
  if (Abs(a) == infinity && IsFinite(b.re) && IsFinite(b.im))
    return C{unit(a.re), unit(a.im)} * Conjugate(b) * infinity;
  if (Abs(b) == infinity && IsFinite(a.re) && IsFinite(a.im)) return a * C{unit(b.re), -unit(b.im)} * T(0);
  return quotient;
}

HLO_COMPLEX C Sign(C a) {
  const T size = Abs(a);
  return size == 0 ? C{0, 0} : C{a.re / size, a.im / size};
}

HLO_COMPLEX C Exp(C a) {
  const T size = exp(a.re);
  if (a.im == 0) return {size, a.im};
  if (IsFinite(size)) return {size * cos(a.im), size * sin(a.im)};
  const T root = exp(a.re / 2);
  return {root * cos(a.im) * root, root * sin(a.im) * root};
}

HLO_COMPLEX C Exp2(C a) {
  const T size = exp2(a.re), angle = a.im * T(0.69314718055994530942);
  if (a.im == 0) return {size, a.im};
  if (IsFinite(size)) return {size * cos(angle), size * sin(angle)};
  const T root = exp2(a.re / 2);
  return {root * cos(angle) * root, root * sin(angle) * root};
}

HLO_COMPLEX C Expm1(C a) {
  const T half = sin(a.im / 2);
  return a.re > 1 ? Exp(a) - C{1, 0} : C{expm1(a.re) * cos(a.im) - 2 * half * half, Exp(a).im};
}

HLO_COMPLEX C Log(C a) {
  const T large = Maximum(fabs(a.re), fabs(a.im));
  const T small = Minimum(fabs(a.re), fabs(a.im));
  const T ratio = large == small ? 1 : small / large;
  return {log(large) + log1p(ratio * ratio) / 2, atan2(a.im, a.re)};
}

HLO_COMPLEX C Log2(C a) { return Log(a) * T(1.44269504088896340736); }

HLO_COMPLEX C Log1p(C a) {
  const C plain = Log(C{1 + a.re, a.im});
  return Abs(a) < T(0.5) ? C{log1p(a.re * (2 + a.re) + a.im * a.im) / 2, plain.im} : plain;
}

HLO_COMPLEX C Sqrt(C a) {
  if (fabs(a.im) == INFINITY) return {fabs(a.im), a.im};
  if (a.re == 0 && a.im == 0) return {0, a.im};
  const T scale = Abs(a) > 1 ? T(0.25) : T(4);
  const T large = sqrt((fabs(a.re * scale) + Abs(a * scale)) / 2) / sqrt(scale);
  const T small = fabs(a.im) / large / 2;
  return a.re >= 0 ? C{large, copysign(small, a.im)} : C{small, copysign(large, a.im)};
}

HLO_COMPLEX C Rsqrt(C a) { return Divide(C{1, 0}, Sqrt(a)); }
HLO_COMPLEX C Logistic(C a) { return Divide(C{1, 0}, C{1, 0} + Exp(-a)); }

HLO_COMPLEX C Power(C a, C b) {
  if (Equal(b, C{0, 0}) || Equal(a, C{1, 0})) return {1, 0};
  if (Equal(a, C{0, 0}) && b.re > 0) return {0, 0};
  if (a.im == 0 && b.im == 0 && a.re >= 0) return {pow(a.re, b.re), 0};
  return Exp(b * Log(a));
}

HLO_COMPLEX C Sinh(C a) { return {sinh(a.re) * cos(a.im), a.im == 0 ? a.im : cosh(a.re) * sin(a.im)}; }
HLO_COMPLEX C Cosh(C a) { return {cosh(a.re) * cos(a.im), a.im == 0 ? a.im : sinh(a.re) * sin(a.im)}; }

// Kahan's formula.
HLO_COMPLEX C Tanh(C a) {
  if (fabs(a.re) == INFINITY && !IsFinite(a.im)) return {copysign(T(1), a.re), 0};
  if (fabs(a.re) > 20 && IsFinite(a.im))
    return {copysign(T(1), a.re), 4 * sin(a.im) * cos(a.im) * exp(-2 * fabs(a.re))};
  const T t = tan(a.im);
  const T s = sinh(a.re);
  const T scale = 1 + (1 + t * t) * s * s;
  return {(1 + t * t) * s * sqrt(1 + s * s) / scale, t / scale};
}

HLO_COMPLEX C Sin(C a) { return OverI(Sinh(TimesI(a))); }
HLO_COMPLEX C Cos(C a) { return Cosh(TimesI(a)); }
HLO_COMPLEX C Tan(C a) { return OverI(Tanh(TimesI(a))); }
HLO_COMPLEX C Atan2(C a, C b) { return OverI(Log(Divide(b + TimesI(a), Sqrt(a * a + b * b)))); }

// These three follow Kahan too, and so take the right side of each branch cut.
HLO_COMPLEX C Asin(C a) {
  const C below = Sqrt(C{1 - a.re, -a.im});
  const C above = Sqrt(C{1 + a.re, a.im});
  return {atan2(a.re, (below * above).re), asinh((Conjugate(below) * above).im)};
}

HLO_COMPLEX C Acos(C a) {
  const C below = Sqrt(C{1 - a.re, -a.im});
  const C above = Sqrt(C{1 + a.re, a.im});
  return {2 * atan2(below.re, above.re), asinh((Conjugate(above) * below).im)};
}

HLO_COMPLEX C Acosh(C a) {
  const C below = Sqrt(C{a.re - 1, a.im});
  const C above = Sqrt(C{a.re + 1, a.im});
  return {asinh((Conjugate(below) * above).re), 2 * atan2(below.im, above.re)};
}

HLO_COMPLEX C Asinh(C a) { return OverI(Asin(TimesI(a))); }
HLO_COMPLEX C Atanh(C a) { return (Log1p(a) - Log1p(-a)) * T(0.5); }

#undef C
#undef HLO_COMPLEX

}  // namespace hlo
